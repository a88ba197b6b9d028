"""A routine as one C99 function. Arrays are written out element by element."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, PARAMETER, RESULT, Leaf
from revdiff.chain.ops.rare import FromScipy
from revdiff.chain.shapes import Shape
from revdiff.errors import FormulaError
from revdiff.transforms.lower import replayed
from revdiff.transforms.merge import merged
from revdiff.writers import c_names
from revdiff.writers.names import identifiers, in_ascii
from revdiff.writers.phrases import Binds, Listing, Phrase, bracketed, free_prefix, infix, signed
from revdiff.writers.routine import LONGEST_EXPRESSION, CodeChain, Routine, loop_prefix, steps_of

_OPERATORS = {
    "add": ("+", Binds.SUM),
    "sub": ("-", Binds.SUM),
    "mul": ("*", Binds.PRODUCT),
    "div": ("/", Binds.PRODUCT),
    "is_less": ("<", Binds.COMPARISON),
    "is_at_most": ("<=", Binds.COMPARISON),
    "is_equal": ("==", Binds.COMPARISON),
}
_FUNCTIONS = {"ln": "log", "abs": "fabs", "round": "nearbyint", "gamma": "tgamma", "is_nan": "isnan"}
_SAME_NAMES = """
acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp expm1 floor
hypot lgamma log10 log1p log2 mod pow sin sinh sqrt tan tanh
"""
_FUNCTIONS |= {name: name for name in _SAME_NAMES.split()}
_HELPERS = {
    "mod": """\
/* The remainder with the sign of y. */
static double revdiff_mod(double x, double y)
{
    const double r = fmod(x, y);
    return r == 0.0 ? copysign(0.0, y) : (r < 0.0) != (y < 0.0) ? r + y : r;
}""",
    "pow": """\
/* A square rounds exactly as a product does. */
static double revdiff_pow(double x, double y)
{
    return y == 2.0 ? x * x : pow(x, y);
}""",
}


def _once(helper: str) -> str:
    """Guarded, for several exports may share a file. The guard is the helper's name, which is reserved."""
    name = f"revdiff_{helper}"
    return f"#ifndef {name}\n#define {name} {name}\n{_HELPERS[helper]}\n#endif"


def _number(value: float | bool) -> Phrase:
    if isinstance(value, bool):
        return Phrase(str(int(value)))
    return signed(repr(float(value)).replace("inf", "INFINITY").replace("nan", "NAN"))


class _Notation:
    def __init__(self, helpers: set[str], inputs: dict[Node, str], prefix: str) -> None:
        self._inputs, self._prefix, self.helpers = inputs, prefix, helpers
        self._results: dict[Node, list[str]] = {}

    def _loop(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        prefix = f"{self._prefix}{len(self._results) + 1}_"
        setup, count, body, self._results[node] = steps_of(
            node, args, prefix, partial(_Notation, self.helpers)
        )
        nexts = [
            f"const double {name}n = {x};" for name, x in zip(self._results[node], body.results, strict=True)
        ]
        inner = [*_statements(body), *nexts, *(f"{name} = {name}n;" for name in self._results[node])]
        header = f"for (double {prefix}i = 1.0; {prefix}i <= {count}; {prefix}i++) {{"
        header = f"while ({count} >= 1.0) {{" if node.setting("scan").is_while else header
        read = " ".join([count, *body.results, *(local.text for local in body.locals)])
        unread = set(self._results[node]).difference(re.findall(r"\w+", read))  # Compilers warn of those.
        lines = [*(f"double {x} = {y};" for x, y in setup), header, *(f"    {x}" for x in inner), "}"]
        return Phrase("\n".join([*lines, *(f"(void){name};" for name in sorted(unread))]))

    def __call__(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        name = node.op.name
        if node.op.has_body:
            return self._loop(node, args)
        if node.op is RESULT:
            return Phrase(self._results[node.args[0]][node.setting("position")])
        if node.op is PARAMETER:
            return Phrase(self._inputs[node])
        if isinstance(node.op, Leaf):
            return _number(node.setting("value"))
        if node.op is ops.LOOKUP:
            entries = ", ".join(_number(entry).text for entry in node.setting("table"))
            return Phrase(f"((const double[]){{{entries}}})[(int){bracketed(args[0], Binds.ATOM)}]")
        if name in _OPERATORS:
            return infix(args[0], f" {_OPERATORS[name][0]} ", args[1], _OPERATORS[name][1])
        if name in ("mask_and", "mask_or"):  # Compilers warn about a mix of these without brackets.
            symbol, binding = (" && ", Binds.AND) if name == "mask_and" else (" || ", Binds.OR)
            return Phrase(symbol.join(bracketed(arg, Binds.NOT) for arg in args), binding)
        if name in ("neg", "mask_not"):
            return Phrase(("-" if name == "neg" else "!") + bracketed(args[0], Binds.ATOM), Binds.SIGN)
        if name == "select":
            return Phrase("{} ? {} : {}".format(*(bracketed(arg, Binds.OR) for arg in args)), Binds.CHOICE)
        if isinstance(node.op, FromScipy):
            raise FormulaError(f"C has no {name}; export to Python, which takes it from SciPy")
        function = _FUNCTIONS[name]
        if name in _HELPERS and not (name == "pow" and node.args[1].op is CONSTANT):
            self.helpers.add(name)
            function = f"revdiff_{name}"
        return Phrase(f"{function}({', '.join(arg.text for arg in args)})")


def _statements(listing: Listing) -> Iterator[str]:
    for node, name, text in listing.locals:
        declared = f"const {'int' if node.op.gives_mask else 'double'} {name} = {text};"
        yield from text.split("\n") if node.op.has_body else [declared]


def _in_basic_scalars(chain: Chain) -> Chain:
    if not chain.is_scalar:
        from revdiff.transforms.unroll import unrolled

        chain = merged(unrolled(chain))
    return replayed(chain, CodeChain())


def _dimensions(shape: Shape) -> str:
    return "".join(f"[{length}]" for length in shape)


def _targets(routine: Routine) -> Iterator[str]:
    """Where each element of each output goes."""
    rows, widths = math.prod(routine.shape), [math.prod(node.shape) for node in routine.varied]
    columns, spans = sum(widths), [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]
    yield from (f"value[{row}]" for row in range(rows)) if routine.shape else ["value"]
    yield from (f"grad[{row * columns + i}]" for span in spans for row in range(rows) for i in span)
    for first in spans if routine.has_hessian else ():
        for second in spans:
            for row in range(rows):
                yield from (f"hess[{(row * columns + i) * columns + j}]" for i in first for j in second)


def _comment(routine: Routine, names: Sequence[str]) -> str:
    parameters = [
        name + _dimensions(node.shape) for name, node in zip(names, routine.chain.parameters, strict=True)
    ]
    count, rows = sum(math.prod(node.shape) for node in routine.varied), _dimensions(routine.shape)
    order = ", ".join(parameters[position] for position in routine.wrt) or "nothing"
    layout = [f"Takes {', '.join(parameters) or 'no parameters'}."]
    layout.append(f"value{rows} gets the value." if rows else "Returns the value.")
    layout.append(f"grad{rows}[{count}] gets the partials in {order}, in that order.")
    layout += [
        f"hess{rows}[{count}][{count}] gets the second partials, in the same order."
    ] * routine.has_hessian
    if rows or routine.has_hessian or any(node.shape for node in routine.chain.parameters):
        layout.append("Arrays are flat and row-major, and outputs must not overlap inputs.")
    lines = [
        *routine.quoted,
        "",
        *(line for sentence in layout for line in textwrap.wrap(sentence, 76)),
        "",
        "Written by revdiff. Compile with -ffp-contract=off and without -ffast-math,",
        "and link with -lm.",
    ]
    # Nothing in the formula may close the comment, open another, or make a trigraph or a line splice.
    safe = [
        re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line).replace("\\", " ") for line in lines
    ]
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in safe) + " */"


def c_source(routine: Routine) -> str:
    parameters = routine.chain.parameters
    (function,) = identifiers([routine.name or "f"], in_ascii, c_names.is_reserved_for_function)
    names = identifiers([node.name for node in parameters], in_ascii, c_names.is_reserved)
    chain = _in_basic_scalars(routine.chain)
    elements = [
        f"{name}[{i}]" if node.shape else name
        for name, node in zip(names, parameters, strict=True)
        for i in range(math.prod(node.shape))
    ]
    inputs = dict(zip(chain.parameters, elements, strict=True))
    notation, prefix = _Notation(set(), inputs, loop_prefix(names)), free_prefix(names)
    listing = Listing(chain, notation, lambda number: f"{prefix}{number}", 0, LONGEST_EXPRESSION)

    body = list(_statements(listing))
    stores = dict(zip(_targets(routine), listing.results, strict=True))
    value = stores.pop("value", None)
    body += [f"{target} = {text};" for target, text in stores.items()]
    pointers = ["value"] * bool(routine.shape) + ["grad"] + ["hess"] * routine.has_hessian
    read = [inputs.get(x, "") for x in (*chain.outputs, *(arg for node in chain.nodes for arg in node.args))]
    used = {text.partition("[")[0] for text in (*read, *stores)}
    body += [f"(void){name};" for name in (*names, *pointers) if name not in used]
    body += [f"return {value};"] * (value is not None)

    arguments = [
        f"const double *{name}" if node.shape else f"double {name}"
        for name, node in zip(names, parameters, strict=True)
    ]
    arguments += [f"double *{name}" for name in pointers]
    signature = f"{'void' if routine.shape else 'double'} {function}({', '.join(arguments)})"
    definition = "\n".join([signature, "{", *(f"    {line}" for line in body), "}"])
    helpers = [_once(name) for name in sorted(notation.helpers)]
    return "\n\n".join([_comment(routine, names) + "\n#include <math.h>", *helpers, definition])
