"""The source of the functions that an exported Python module may need. Each is named `_` and its key."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection

from revdiff.chain.op import OPS
from revdiff.chain.ops.rare import FromScipy
from revdiff.chain.ops.series import COEFFICIENTS

_SERIES = textwrap.fill(
    ", ".join(map(repr, COEFFICIENTS)), 88, initial_indent=" " * 8, subsequent_indent=" " * 8
)

HELPERS = {
    "points": """\
def _points(*arguments):
    return np.broadcast_arrays(*[np.asarray(x, dtype=float) for x in arguments])""",
    "argument": """\
def _argument(x, shape, name):
    x = np.asarray(x, dtype=float)
    if x.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {x.shape}")
    return x""",
    "result": """\
def _result(x, shape):
    return np.full(shape, x, dtype=float)[()]""",
    "hessian": """\
def _hessian(shape, widths, blocks):
    rows = [[np.reshape(blocks.pop(0), (*shape, a, b)) for b in widths] for a in widths]
    return np.block(rows) if rows else np.empty((*shape, 0, 0))""",
    "blocks": """\
def _blocks(shape, keys, parts):
    whole = np.full(shape, -0.0)  # Adding to -0 changes nothing, not even the sign of a zero.
    for key, part in zip(keys, parts):
        whole[key] += part
    return whole""",
    "position": """\
def _position(indices, length):
    if not np.all((indices == np.floor(indices)) & (-length <= indices) & (indices < length)):
        raise ValueError(f"an index is not a whole number within an axis of length {length}")
    return np.mod(indices, length)""",
    "whole": """\
def _whole(end):
    if end % 1 != 0:
        raise ValueError(f"an end of a loop must be a whole number, not {end}")
    return end""",
    "take": """\
def _take(x, indices):
    return x[_position(indices, x.shape[0]).astype(np.intp)]""",
    "put": """\
def _put(rows, indices, shape):
    whole = np.zeros(shape)
    np.add.at(whole, _position(indices, shape[0]).astype(np.intp), rows)
    return whole""",
    "solve": """\
def _solve(matrix, right):
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)""",
    "erf": "_erf = np.vectorize(math.erf, otypes=[float])",
    "erfc": "_erfc = np.vectorize(math.erfc, otypes=[float])",
    "gamma": """\
@np.vectorize(otypes=[float])
def _gamma(x):
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)""",
    "lgamma": f"""\
@np.vectorize(otypes=[float])
def _lgamma(x):
    # Near its roots at 1 and 2, math.lgamma has few good digits; the Taylor series about 2 has all.
    series = [
{_SERIES}, 0.0,
    ]
    if 0.5 < x < 2.5:
        return np.polyval(series, x - 2) if x >= 1.5 else np.polyval(series, x - 1) - math.log1p(x - 1)
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf""",
}
HELPERS |= {name: f"_{name} = special.{op.ufunc}" for name, op in OPS.items() if isinstance(op, FromScipy)}
HELPERS["wofz_imag"] = "def _wofz_imag(x, y):\n    return special.wofz(x + 1j * y).imag"


def helpers_for(names: Collection[str]) -> list[str]:
    """Those named, and those that they call."""
    called = {*names, *(name for caller in names for name in re.findall(r"\b_(\w+)\(", HELPERS[caller]))}
    return [source for name, source in HELPERS.items() if name in called]
