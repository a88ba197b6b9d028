"""A result as text, JSON, CSV or the classic output."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from revdiff.api.evaluation import Result
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of

CSV_HEADER = "line,name,quantity,value"


def number(value: float, digits: int | None = None) -> str:
    """Fifteen digits by default: all that a double is sure to hold. A zero shows no sign."""
    return f"{value + 0.0:.15g}" if digits is None else f"{value + 0.0:.{digits}g}"


def numbers(value: Value, digits: int | None = None) -> str:
    """A number, or an array on one line as the language writes it."""
    if isinstance(value, float):
        return number(value, digits)
    return (
        f"[{', '.join(numbers(item, digits) for item in value)}]"
        if shape_of(value)
        else number(value, digits)
    )


def _rounded(x: float, place: int, is_plain: bool) -> str:
    """With its last digit in the place of this power of ten."""
    x = round(x, -place) + 0.0
    digits = math.floor(math.log10(abs(x))) - place if x else 0
    if not x or digits >= 15:
        return number(x)
    return f"{x:.{max(-place, 0)}f}" if is_plain else f"{x:.{digits}e}"


def _with_error(value: Value, sigma: Value) -> tuple[str, str]:
    """The error to two significant digits, and the value to the same place."""
    if shape_of(value):
        pairs = [_with_error(*pair) for pair in zip(value, sigma, strict=True)]
        return f"[{', '.join(x for x, _ in pairs)}]", f"[{', '.join(error for _, error in pairs)}]"
    if not 0 < sigma < 1e308:
        return number(value), number(sigma)
    place = int(f"{sigma:.1e}".partition("e")[2]) - 1
    is_plain = (size := max(abs(value), sigma)) >= 1e-4 and (size < 1e7 or place <= 0)
    return _rounded(float(value), place, is_plain), _rounded(float(sigma), place, is_plain)


def _strict(value: Any, digits: int | None) -> Any:
    if isinstance(value, float):
        rounded = value if digits is None else float(number(value, digits))
        # The largest doubles round up to infinity, and so keep their digits.
        return rounded if math.isfinite(rounded) else value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _strict(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item, digits) for item in value]
    return _strict(value.tolist(), digits) if hasattr(value, "tolist") else value


def json_line(record: dict[str, Any], digits: int | None = None) -> str:
    """Strict JSON: arrays become lists, and NaN and infinities become strings."""
    import json

    return json.dumps(_strict(record, digits))


def as_record(result: Result) -> dict[str, Any]:
    record = {
        "name": result.name or None,
        "line": result.line,
        "point": result.point,
        "value": result.value,
        "grad": result.grad,
        "notes": result.notes,
    }
    if result.hessian is not None:
        record["hessian"] = result.hessian
    if result.sigma is not None:
        record |= {"sigma": result.sigma, "shares": result.shares}
    return record


def _elements(label: str, value: Value) -> Iterator[tuple[str, float]]:
    if not shape_of(value):
        yield label, value
        return
    for position, item in enumerate(value):
        yield from _elements(f"{label}[{position}]", item)


def _second_partials(result: Result) -> Iterator[tuple[str, str, Value]]:
    if result.hessian is not None:
        names = [label for name in result.grad for label, _ in _elements(name, result.point[name])]
        for row, first in enumerate(names):
            for column, second in enumerate(names):
                yield first, second, result.hessian[..., row, column][()]


def as_text(result: Result, digits: int | None) -> str:
    name = result.name
    value = numbers(result.value, digits)
    if result.sigma is not None and digits is None:
        value = " ± ".join(_with_error(result.value, result.sigma))
    elif result.sigma is not None:
        value += f" ± {numbers(result.sigma, digits)}"
    lines = [f"{name} = {value}" if name else value]
    lines += [
        f"d{name}/d{parameter} = {numbers(partial, digits)}" for parameter, partial in result.grad.items()
    ]
    if result.hessian is not None:
        lines += [
            f"d2{name}/d{a} d{b} = {numbers(entry, digits)}" for a, b, entry in _second_partials(result)
        ]
    for parameter, share in result.shares.items() if list(result.shares) != [name] else ():
        lines.append(f"share of {parameter} = {numbers(100 * share, 3)}%")
    return "\n".join(lines)


def as_csv(result: Result, digits: int | None) -> str:
    """One row for each number, so that formulas with different parameters share the columns."""
    name = result.name
    quantities = [("value", result.value)]
    quantities += [(f"d{name}/d{parameter}", partial) for parameter, partial in result.grad.items()]
    quantities += [(f"d2{name}/d{a} d{b}", entry) for a, b, entry in _second_partials(result)]
    if result.sigma is not None:
        quantities += [
            ("sigma", result.sigma),
            *((f"share of {p}", share) for p, share in result.shares.items()),
        ]
    return "\n".join(
        f"{result.line},{name},{label},{float(x) if digits is None else number(x, digits)}"
        for quantity in quantities
        for label, x in _elements(*quantity)
    )


def as_classic(result: Result, digits: int | None) -> str:
    style = ".6g" if digits is None else f".{digits}f"
    quantities = [
        ("val", result.value),
        *((f"f-PDF@{name}", partial) for name, partial in result.grad.items()),
    ]
    quantities += [(f"f-PDF@{a}@{b}", entry) for a, b, entry in _second_partials(result)]
    if result.sigma is not None:
        quantities.append(("sigma", result.sigma))
    return "\n".join(
        f"{label} = {x + 0.0:{style}}" for quantity in quantities for label, x in _elements(*quantity)
    )
