"""A routine as a Python module that needs only NumPy, and SciPy for the rarer special functions."""

from __future__ import annotations

import keyword
import math
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import Any

from revdiff.chain.nodes import Node
from revdiff.chain.op import OPS
from revdiff.chain.shapes import Key, Shape
from revdiff.transforms.lower import replayed
from revdiff.writers.names import identifiers, in_ascii
from revdiff.writers.phrases import Binds, Listing, Phrase, bracketed, free_prefix, infix, signed
from revdiff.writers.python_helpers import HELPERS, helpers_for
from revdiff.writers.routine import LONGEST_EXPRESSION, CodeChain, Routine, loop_prefix, steps_of
from revdiff.writers.text import subscripts

_OPERATORS = {
    "add": Binds.SUM,
    "sub": Binds.SUM,
    "mul": Binds.PRODUCT,
    "div": Binds.PRODUCT,
    "matmul": Binds.PRODUCT,
}
# Each is filled in with the arguments, and then the settings.
_TEMPLATES = {
    "broadcast": "np.broadcast_to({}, {})",
    "reshape": "np.reshape({}, {})",
    "transpose": "np.transpose({}, {})",
    "sum": "np.sum({}, {})",
    "max_of": "np.max({}, {}, initial=-np.inf)",
    "min_of": "np.min({}, {}, initial=np.inf)",
    "cumsum": "np.cumsum({}, {})",
    "cumprod": "np.cumprod({}, {})",
    "length": "np.float64({})",
}
# Composed operations that NumPy has as well.
_KEPT = [name for name, op in OPS.items() if isinstance(op.numpy, str) and "." not in op.numpy]
# What the module itself names, and the built-in names that it relies on.
_RESERVED = {
    "np",
    "math",
    "special",
    "int",
    "range",
    "reversed",
    "float",
    "abs",
    "zip",
    "ValueError",
    "OverflowError",
    *(f"_{x}" for x in HELPERS),
}


def _literal(value: Any) -> str:
    if getattr(value, "ndim", 0):
        return f"[{', '.join(map(_literal, value))}]"
    text = repr(value if isinstance(value, bool) else float(value))
    return text.replace("inf", "np.inf").replace("nan", "np.nan")


def _keys(keys: Sequence[Key], shape: Shape) -> str:
    texts = [subscripts(key, shape) for key in keys]
    return f"[{', '.join(text if text.isdigit() else f'np.s_[{text}]' for text in texts)}]"


class _Notation:
    def __init__(self, helpers: set[str], inputs: dict[Node, str], prefix: str) -> None:
        self._inputs, self._prefix, self.helpers = inputs, prefix, helpers
        self._results: dict[Node, list[str]] = {}

    def _loop(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        prefix, scan = f"{self._prefix}{len(self._results) + 1}_", node.setting("scan")
        setup, count, body, names = steps_of(node, args, prefix, partial(_Notation, self.helpers))
        self._results[node], steps = names, f"range(int({count}))"
        rows = {
            name: shape
            for name, shape, fate in zip(names, scan.shapes, scan.fates, strict=True)
            if fate == "row"
        }
        lines = [f"{name} = np.asarray({value}, dtype=float)" for name, value in setup]
        lines += [f"{name} = np.empty({shape})" for name, shape in rows.items()]
        steps = f"reversed({steps})" if scan.is_reversed else steps
        lines.append(f"while {count} >= 1:" if scan.is_while else f"for {prefix}i in {steps}:")
        targets = ", ".join(f"{name}[{prefix}i]" if name in rows else name for name in names)
        values = [
            f"np.float64({x})" if x[-1].isdigit() and x[0] in "-0123456789" else x for x in body.results
        ]
        inner = [*_statements(body), f"{targets} = {', '.join(values)}"]
        return Phrase("\n".join([*lines, *(f"    {line}" for line in inner)]))

    def __call__(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        op, name, texts = node.op, node.op.name, [arg.text for arg in args]
        if name in _OPERATORS:
            return infix(args[0], f" {op.symbol} ", args[1], _OPERATORS[name])
        match name:
            case "scan":
                return self._loop(node, args)
            case "result":
                return Phrase(self._results[node.args[0]][node.setting("position")])
            case "parameter":
                return Phrase(self._inputs[node])
            case "constant" if node.shape:
                text = f"np.array({_literal(node.setting('value'))})"
                return Phrase(f"np.zeros({node.shape})" if 0 in node.shape else text)
            case "constant":
                return signed(_literal(node.setting("value")))
            case "lookup":
                return Phrase(f"np.float64({node.setting('table')}[int({texts[0]})])")
            case "neg":
                return Phrase(f"-{bracketed(args[0], Binds.ATOM)}", Binds.SIGN)
            case "index":
                return Phrase(
                    f"{bracketed(args[0], Binds.ATOM)}[{subscripts(node.setting('key'), node.args[0].shape)}]"
                )
            case "join" | "scatter":
                self.helpers.add("blocks")
                text = f"_blocks({node.shape}, {_keys(*node.settings)}, [{', '.join(texts)}])"
                return Phrase(text) if name == "join" else Phrase(f"{text} + 0.0", Binds.SUM)
        if name in _TEMPLATES:
            return Phrase(_TEMPLATES[name].format(*texts, *node.settings))
        if name in HELPERS:
            self.helpers.add(name)
            return Phrase(f"_{name}({', '.join([*texts, *map(repr, node.settings)])})")
        return Phrase(f"np.{op.numpy}({', '.join(texts)})")


def _statements(listing: Listing) -> list[str]:
    lines = (text if node.op.has_body else f"{name} = {text}" for node, name, text in listing.locals)
    return [line for text in lines for line in text.split("\n")]


def _spelling(name: str) -> str:
    normal = unicodedata.normalize("NFKC", name)  # As Python itself reads it.
    return normal if normal.isidentifier() else in_ascii(name)


def _is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name in _RESERVED or name.startswith("__")


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _docstring(routine: Routine, function: str, names: Sequence[str]) -> str:
    results = ["value", _tuple([f"d{names[position]}" for position in routine.wrt])] + [
        "hessian"
    ] * routine.has_hessian
    parameters = zip(names, routine.chain.parameters, strict=True)
    shapes = [f"{name} has shape {node.shape}" for name, node in parameters if node.shape]
    layout = [f"{function}({', '.join(names)}) -> {_tuple(results)}"]
    if routine.chain.is_scalar:
        layout.append("Arguments may be arrays that broadcast together: each element is one point.")
    else:
        layout += [f"{'; '.join(shapes)}."] * bool(shapes)
        layout.append("A partial's shape is the value's shape, then the parameter's.")
    layout += ["The last two axes of the Hessian run over the flattened parameters."] * routine.has_hessian
    lines = [*routine.quoted, "", *(line for text in layout for line in textwrap.wrap(text, 79))]
    text = "\n".join([*lines, "", "Written by revdiff."]).replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{text}\n"""'


def python_source(routine: Routine) -> str:
    spelt = {*_KEPT, *_TEMPLATES, *HELPERS}
    expanded = [name for name, op in OPS.items() if op.expansion and name not in spelt]
    chain = replayed(routine.chain, CodeChain(_KEPT, expanded))
    (function,) = identifiers([routine.name or "f"], _spelling, _is_reserved)
    names = identifiers([node.name for node in chain.parameters], _spelling, _is_reserved)
    notation, prefix = (
        _Notation({"result"}, dict(zip(chain.parameters, names, strict=True)), loop_prefix(names)),
        free_prefix(names),
    )
    listing = Listing(chain, notation, lambda number: f"{prefix}{number}", 0, LONGEST_EXPRESSION)

    if routine.chain.is_scalar:
        notation.helpers.add("points")
        body = [f"[{', '.join(names)}] = _points({', '.join(names)})"] * bool(names)
        shapes = [f"{prefix}0"] * len(chain.outputs)
        body.append(f"{prefix}0 = {f'{names[0]}.shape' if names else '()'}")
    else:
        notation.helpers.add("argument")
        body = [
            f"{x} = _argument({x}, {node.shape}, {x!r})"
            for x, node in zip(names, chain.parameters, strict=True)
        ]
        shapes = [str(node.shape) for node in chain.outputs]
    body += _statements(listing)
    value, *partials = (
        f"_result({text}, {shape})" for text, shape in zip(listing.results, shapes, strict=True)
    )
    count = len(routine.wrt)
    body += [f"return {value}, (", *(f"    {partial}," for partial in partials[:count]), ")"]
    if routine.has_hessian:
        notation.helpers.add("hessian")
        widths = [math.prod(node.shape) for node in routine.varied]
        body[-1:] = [f"), _hessian({shapes[0]}, {widths}, [", *(f"    {x}," for x in partials[count:]), "])"]

    header = ['@np.errstate(all="ignore")', f"def {function}({', '.join(names)}):"]
    definition = "\n".join([*header, *(f"    {line}" for line in body)])
    helpers = helpers_for(notation.helpers)
    imports = "import math\n\n" * any("math." in helper for helper in helpers) + "import numpy as np"
    imports += "\nfrom scipy import special" * any("special." in helper for helper in helpers)
    return "\n\n\n".join([f"{_docstring(routine, function, names)}\n\n{imports}", definition, *helpers])
