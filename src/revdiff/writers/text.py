"""A chain's nodes as text that revdiff reads back."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from itertools import count
from typing import Any

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import CONSTANT, Elementwise
from revdiff.chain.scan import scan_of
from revdiff.chain.shapes import Key, Shape, as_slices
from revdiff.writers import blocks
from revdiff.writers.equations import Systems, equation_phrase
from revdiff.writers.loops import loop_phrase
from revdiff.writers.phrases import Binds, Listing, Phrase, bracketed, free_prefix, infix
from revdiff.writers.ratios import as_ratio, shortest
from revdiff.writers.vocabulary import OPPOSITES

_BINDINGS = {
    "logical_or": Binds.OR,
    "logical_and": Binds.AND,
    "add": Binds.SUM,
    "sub": Binds.SUM,
    "matmul": Binds.PRODUCT,
}
_BINDINGS |= dict.fromkeys(OPPOSITES, Binds.COMPARISON)
_CONSTANTS = {math.pi: "pi", math.e: "e", math.inf: "inf"}
# A result of no more nodes than this, with every shared part written out, needs no locals.
_MOST_WRITTEN_OUT = 70


def subscripts(key: Key, shape: Shape) -> str:
    """What goes between the square brackets, in the language and in NumPy alike."""
    items = []
    for entry, length in zip(as_slices(key), shape, strict=True):
        if isinstance(entry, int):
            items.append(str(entry))
            continue
        step = entry.step or 1
        start = "" if entry.start == (0 if step > 0 else length - 1) else entry.start
        stop = "" if entry.stop is None or entry.stop >= length else entry.stop
        if isinstance(stop, int) and length - stop < stop:
            stop -= length
        items.append(f"{start}:{stop}" + f":{step}" * (step != 1))
    while len(items) > 1 and items[-1] == ":":
        items.pop()
    return ", ".join(items)


class Text:
    """A notation. `hidden` are the user's names, which hide the built-in ones that are spelt the same.

    The public methods are what LaTeX does differently.
    """

    brackets, to = "({})", ".."
    longest_shared = 10

    def __init__(self, hidden: Collection[str] = ()) -> None:
        self._hidden = set(hidden)
        self._scans: dict[Node, Sequence[Phrase]] = {}  # The arguments of each loop and equation.
        self._systems = Systems(self, "t", self._new_name)

    def listing(self, chain: Chain) -> Listing:
        sizes: list[int] = []
        for node in chain.nodes:
            sizes.append(min(1 + sum([sizes[arg.number] for arg in node.args]), _MOST_WRITTEN_OUT + 1))
        self._name_variable(chain)
        is_small = all(sizes[output.number] <= _MOST_WRITTEN_OUT for output in chain.outputs)
        prefix, longest = free_prefix(self._hidden), 100 * self.longest_shared
        shared = longest if is_small else self.longest_shared
        listing = Listing(chain, self, lambda number: self.name(f"{prefix}{number}"), shared, longest)
        if listing.locals:  # Those of a later listing need other names.
            self._hidden.add(f"{prefix}1")
        return listing

    def _name_variable(self, chain: Chain) -> None:
        """That of differential equations hides a parameter of its name, which they must then not need."""
        if solutions := [node for node in chain.nodes if node.op.name == "solution"]:
            name = solutions[0].settings[0].body.chain.parameters[0].name or "t"
            inputs = reachable(arg for node in solutions for arg in node.args[1:])
            name = self._new_name(name) if any(x.name == name for x in inputs) else name
            self._hidden.add(name)
            self._systems = Systems(self, name, self._new_name)

    def _new_name(self, name: str) -> str:
        """One like this, which hides nothing."""
        name = next(x for n in count(1) if (x := name + str(n) * (n > 1)) not in self._hidden)
        self._hidden.add(name)
        return name

    def integral(self, integrand: Phrase, variable: str, low: Phrase, high: Phrase) -> Phrase | None:
        """In a form of the notation's own, if it has one."""
        return None

    def __call__(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        op = node.op
        if op.has_body:
            self._scans[node] = args
            return self._systems.declared(node, args) if op.name == "solution" else Phrase("")
        if op.name in _FORMS:
            return _FORMS[op.name](self, node, *args)
        if op.name in _BINDINGS:
            return self.operator(op.symbol, args[0], args[1], _BINDINGS[op.name])
        if op.name == "polygamma_n":
            return self.call("polygamma", [Phrase(str(node.settings[0])), *args])
        if op.settings and not isinstance(op, Elementwise):
            axes = node.settings[0] if isinstance(node.settings[0], tuple) else node.settings
            if len(axes) < len(node.args[0].shape):
                args = [*args, self.keyword("axis", str(axes[0] if len(axes) == 1 else list(axes)))]
        return self.call(op.symbol, args)

    def name(self, name: str) -> str:
        return name

    def keyword(self, name: str, value: str) -> Phrase:
        return Phrase(f"{name}={value}")

    def digits(self, x: float) -> Phrase:
        """A number that is not negative."""
        if x in _CONSTANTS and _CONSTANTS[x] not in self._hidden:
            return Phrase(_CONSTANTS[x])
        return Phrase(shortest(x)) if math.isfinite(x) else Phrase("1/0" if x > 0 else "0/0", Binds.PRODUCT)

    def operator(self, symbol: str, left: Phrase, right: Phrase, binding: int) -> Phrase:
        return infix(left, f" {symbol} ", right, binding, self.brackets)

    def times(self, left: Phrase, right: Phrase) -> Phrase:
        return infix(left, "*", right, Binds.PRODUCT)

    def over(self, top: Phrase, bottom: Phrase) -> Phrase:
        return infix(top, "/", bottom, Binds.PRODUCT)

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"{bracketed(base, Binds.ATOM)}^{bracketed(exponent, Binds.ATOM)}", Binds.POWER)

    def call(self, name: str, args: Sequence[Phrase]) -> Phrase:
        # Built-in functions match in any case, so another spelling reaches one that a parameter hides.
        spelling = next((s for s in (name, name.capitalize()) if s not in self._hidden), name.upper())
        return Phrase(f"{spelling}({', '.join(arg.text for arg in args)})")

    def array(self, items: Sequence[Phrase]) -> Phrase:
        return Phrase(f"[{', '.join(item.text for item in items)}]")

    def element(self, array: Phrase, index: str) -> Phrase:
        return Phrase(f"{bracketed(array, Binds.ATOM)}[{index}]")

    def negative(self, x: Phrase) -> Phrase:
        text = bracketed(x, Binds.ATOM if x.text[0] == "-" else Binds.PRODUCT, self.brackets)
        return Phrase(f"-{text}", Binds.PRODUCT if x.binding == Binds.PRODUCT else Binds.SIGN)

    def number(self, value: Any) -> Phrase:
        if getattr(value, "ndim", 0):
            if value.ndim > 1 and not value.size:
                return self._reshaped(self.array([]), value.shape)
            return self.array([self.number(item) for item in value])
        top, bottom = as_ratio(x := abs(float(value)))
        is_fraction = top / bottom == x and len(shortest(x)) > 10 and bottom != 1
        size = self.over(self.digits(top), self.digits(bottom)) if is_fraction else self.digits(x)
        return self.negative(size) if value < 0 else size

    length = number

    def negation(self, x: Phrase) -> Phrase:
        return Phrase(f"not {bracketed(x, Binds.NOT)}", Binds.NOT)

    def _result(self, node: Node, _: Phrase) -> Phrase:
        (joint,), place = node.args, node.setting("position")
        outer, args = set(self._hidden), self._scans[joint]
        if joint in self._systems.states:
            return self._systems.read(self._systems.states[joint][place], args[0])
        self._hidden.update(word for arg in args for word in re.findall(r"\w+(?![\w(])", arg.text))
        if scan := scan_of(joint):
            phrase = loop_phrase(self, scan, args, place, self._new_name)
        else:
            phrase = equation_phrase(self, joint, args, place, self._new_name)
        self._hidden = outer
        return phrase

    def _terms(self, node: Node, total: Phrase, *terms: Phrase) -> Phrase:
        for term in terms:
            is_negative = term.text[0] == "-" and term.binding >= Binds.SUM
            # A very long sum comes as sums of sums, which need no brackets.
            size = Phrase(
                term.text[is_negative:], Binds.PRODUCT if term.binding == Binds.SUM else term.binding
            )
            total = self.operator("-" if is_negative else "+", total, size, Binds.SUM)
        return total

    def _raised(self, base: Phrase, exponent: float) -> Phrase:
        if exponent in (1, 0.5):
            return base if exponent == 1 else self.call("sqrt", [base])
        top, bottom = as_ratio(exponent)
        return self.power(
            base, self.over(self.digits(top), self.digits(bottom)) if bottom != 1 else self.digits(top)
        )

    def _factors(self, node: Node, *bases: Phrase) -> Phrase:
        coefficient, exponents = node.settings
        top, bottom = ([self.digits(x)] * (x != 1) for x in as_ratio(abs(coefficient)))
        for base, arg, exponent in zip(bases, node.args, exponents, strict=True):
            # (2*A) @ x is 2*(A @ x), so scalars need no bracket after them.
            if exponent == 1 and arg.op is ops.MATMUL and not any(x.shape for x in node.args if x is not arg):
                base = Phrase(base.text, Binds.SIGN if base.text[0] != "-" else base.binding)
            (top if exponent > 0 else bottom).append(self._raised(base, abs(exponent)))
        size = reduce(self.times, top or [self.digits(1.0)])
        if top and size.binding == Binds.SIGN:
            size = Phrase(size.text, Binds.PRODUCT)
        size = self.over(size, reduce(self.times, bottom)) if bottom else size
        return self.negative(size) if coefficient < 0 else size

    def _reshaped(self, x: Phrase, shape: Shape) -> Phrase:
        return self.call("reshape", [x, *(Phrase(str(length)) for length in shape)])

    def _transpose(self, node: Node, x: Phrase) -> Phrase:
        (order,) = node.settings
        is_reversal = list(order) == sorted(order, reverse=True)
        return self.call("transpose", [x, *(Phrase(str(axis)) for axis in order if not is_reversal)])

    def _join(self, node: Node, *items: Phrase) -> Phrase:
        if blocks.is_literal(*node.settings):
            return self.array(items)
        axis = blocks.concat_axis(*node.settings)
        return self.call("concat", [*items, *[self.keyword("axis", str(axis))] * bool(axis)])

    def _broadcast(self, node: Node, x: Phrase) -> Phrase:
        """The language has no such function, so this multiplies by ones along each new axis."""
        (arg,), shape = node.args, node.shape
        if (
            not arg.shape
            and ((len(shape) == 1 and arg.op is CONSTANT) or 0 < math.prod(shape) <= 6)
            and len(x.text) < 9
        ):
            return reduce(lambda row, length: self.array([row] * length), reversed(shape), x)
        for axis, length in enumerate(shape):
            from_end = len(shape) - axis
            if from_end > len(arg.shape) or arg.shape[-from_end] != length:
                ones = self.array([Phrase("1")] * length)
                x = self.times(
                    x, self._reshaped(ones, (length, *[1] * (from_end - 1))) if from_end > 1 else ones
                )
        return x


# Any other operation is an operator or a call.
_FORMS: dict[str, Callable[..., Phrase]] = {
    "parameter": lambda text, node: Phrase(text.name(node.name)),
    **dict.fromkeys(("constant", "named"), lambda text, node: text.number(node.setting("value"))),
    "length": lambda text, node: text.length(node.setting("value")),
    "root": lambda text, node, x: x,
    "neg": lambda text, node, x: text.negative(x),
    "logical_not": lambda text, node, x: text.negation(x),
    "mul": lambda text, node, x, y: text.times(x, y),
    "div": lambda text, node, x, y: text.over(x, y),
    "pow": lambda text, node, x, y: text.power(x, y),
    "reshape": lambda text, node, x: text._reshaped(x, node.shape) if node.shape else text.call("sum", [x]),
    "index": lambda text, node, x: text.element(x, subscripts(node.setting("key"), node.args[0].shape)),
    "take": lambda text, node, x, indices: text.element(x, indices.text),
    "result": Text._result,
    "terms": Text._terms,
    "factors": Text._factors,
    "transpose": Text._transpose,
    "join": Text._join,
    "broadcast": Text._broadcast,
}
