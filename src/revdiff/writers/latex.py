"""A chain's nodes as LaTeX, with no more than amsmath."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from revdiff.chain.nodes import Chain
from revdiff.writers.names import GREEK
from revdiff.writers.phrases import Binds, Listing, Phrase, bracketed, infix
from revdiff.writers.ratios import shortest
from revdiff.writers.text import Text

_OPERATORS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "and": r"\land", "or": r"\lor"}
_CIRCULAR = ("sin", "cos", "tan", "sec", "csc", "cot", "sinh", "cosh", "tanh", "coth")
_FUNCTIONS = {name: rf"\{name}" for name in (*_CIRCULAR, "exp", "ln", "log", "max", "min")}
_FUNCTIONS |= {"asin": r"\arcsin", "acos": r"\arccos", "atan": r"\arctan", "log2": r"\log_{2}"}
_FUNCTIONS |= {"log10": r"\log_{10}", "gamma": r"\Gamma", "digamma": r"\psi"}
_ENCLOSING = {
    "sqrt": r"\sqrt{%s}",
    "cbrt": r"\sqrt[3]{%s}",
    "abs": r"\left|%s\right|",
    "norm": r"\left\|%s\right\|",
    "floor": r"\left\lfloor %s\right\rfloor",
    "ceil": r"\left\lceil %s\right\rceil",
}
_ROW_BREAK = r" \\ "
_COLUMN = re.compile(r"\\begin\{bmatrix\}((?:(?!\\begin|&).)*)\\end\{bmatrix\}")


def _escaped(word: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else r"\_" for c in word)


def _upright(word: str) -> str:
    return rf"\mathrm{{{_escaped(word)}}}" if word.isascii() else rf"\text{{{_escaped(word)}}}"


def _around_greek(word: str, write: Callable[[str], str]) -> str:
    """Such as Δt: pdfLaTeX has Greek letters only as commands."""
    parts = [part for part in re.split(f"([{''.join(GREEK)}])", word) if part]
    written = [rf"\{GREEK[part]}" if part in GREEK else write(part) for part in parts]
    return written[0] if len(written) == 1 else "{" + " ".join(written) + "}"


def _run(letters: str) -> str:
    if letters in GREEK.values():
        return rf"\{letters}"
    is_plain = letters.isascii() and (letters.isdigit() or (len(letters) == 1 and letters.isalpha()))
    return letters if is_plain else _upright(letters)


def _word(word: str) -> str:
    return _around_greek(word, _run)


def _symbol(name: str) -> str:
    """As a person would typeset the name."""
    split = re.fullmatch(r"([^_]+)_([^_]+)", name) or re.fullmatch(r"([^_0-9]+)([0-9]+)", name)
    return f"{_word(split[1])}_{{{_word(split[2])}}}" if split else _word(name)


def aligned(equations: Sequence[tuple[str, str]]) -> str:
    rows = " \\\\\n".join(f"{left} &= {right}" for left, right in equations)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


class Latex(Text):
    brackets, to = r"\left({}\right)", r" \ldots "
    longest_shared = 30

    def __init__(self, hidden: Collection[str] = ()) -> None:
        super().__init__(hidden)
        # Of names that look alike, the nearest to the symbol has it: θ before theta, and x_1 before x1.
        self._owners: dict[str, str] = {}
        for name in sorted(hidden, key=lambda name: (len(name.replace("_", "")), "_" not in name)):
            self._owners.setdefault(_symbol(name), name)
        if "π" in hidden:
            self._hidden.add("pi")

    def listing(self, chain: Chain) -> Listing:
        # An element of an array t would look like the local t1.
        self._hidden |= {f"{node.name}1" for node in chain.parameters if node.shape}
        return super().listing(chain)

    def _unlike_names(self, base: str, index: str) -> str | None:
        """The index in brackets, if as a subscript it would make one of the names."""
        return rf"{base}\left[{index}\right]" if f"{base}_{{{index}}}" in self._owners else None

    def uncertainty(self, function: str) -> str:
        name = self.name(function)
        return self._unlike_names(r"\sigma", name) or rf"\sigma_{{{name}}}"

    def partial(self, function: str, *parameters: str) -> str:
        def raised(count: int) -> str:
            return f"^{{{count}}}" * (count > 1)

        def braced(name: str, count: int) -> str:
            return f"{{{self.name(name)}}}{raised(count)}" if count > 1 else self.name(name)

        below = r" \, ".join(rf"\partial {braced(*item)}" for item in Counter(parameters).items())
        return rf"\frac{{\partial{raised(len(parameters))} {self.name(function)}}}{{{below}}}"

    def name(self, name: str) -> str:
        symbol = _symbol(name)
        return symbol if self._owners.get(symbol, name) == name else _around_greek(name, _upright)

    def keyword(self, name: str, value: str) -> Phrase:
        return Phrase(f"{_word(name)}={value}")

    def digits(self, x: float) -> Phrase:
        if not math.isfinite(x):
            return Phrase(r"\infty" if x > 0 else r"\mathrm{NaN}")
        text = super().digits(x).text
        if text in ("pi", "e"):
            return Phrase(_word(text))
        mantissa, _, exponent = shortest(x).partition("e")
        if not exponent:
            return Phrase(mantissa)
        scale = Phrase(f"10^{{{exponent}}}", Binds.POWER)
        return scale if mantissa == "1" else self.times(Phrase(mantissa), scale)

    def operator(self, symbol: str, left: Phrase, right: Phrase, binding: int) -> Phrase:
        if symbol == "@":
            return self.times(left, right)
        return super().operator(_OPERATORS.get(symbol, symbol), left, right, binding)

    def times(self, left: Phrase, right: Phrase) -> Phrase:
        is_number = right.binding > Binds.PRODUCT and re.match(r"(\\frac\{)?[0-9]", right.text)
        return infix(left, r" \cdot " if is_number else r" \, ", right, Binds.PRODUCT, self.brackets)

    def over(self, top: Phrase, bottom: Phrase) -> Phrase:
        return Phrase(rf"\frac{{{top.text}}}{{{bottom.text}}}", Binds.POWER)

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        slanted = re.sub(r"^\\frac\{(\w+)\}\{(\w+)\}$", r"\1/\2", exponent.text)
        return Phrase(f"{bracketed(base, Binds.ATOM, self.brackets)}^{{{slanted}}}", Binds.POWER)

    def call(self, name: str, args: Sequence[Phrase]) -> Phrase:
        if name == "where":
            condition, a, b = (arg.text for arg in args)
            cases = (
                rf"\begin{{cases}} {a} & \text{{if }} {condition} \\ {b} & \text{{otherwise}} \end{{cases}}"
            )
            return Phrase(cases, Binds.NOT)
        if len(args) == 1 and name == "transpose":
            return self.power(args[0], Phrase(r"\top"))
        if len(args) == 1 and name in _ENCLOSING:
            return Phrase(_ENCLOSING[name] % args[0].text)
        function = _FUNCTIONS.get(name) or rf"\operatorname{{{_escaped(name)}}}"
        return Phrase(function + self.brackets.format(", ".join(arg.text for arg in args)))

    def integral(self, integrand: Phrase, variable: str, low: Phrase, high: Phrase) -> Phrase:
        inside = bracketed(integrand, Binds.PRODUCT, self.brackets)
        return Phrase(rf"\int_{{{low.text}}}^{{{high.text}}} {inside} \, d{self.name(variable)}", Binds.NOT)

    def array(self, items: Sequence[Phrase]) -> Phrase:
        """A vector is a column; a vector of vectors has them as its rows."""
        columns = [column for item in items if (column := _COLUMN.fullmatch(item.text))]
        rows = [column[1].strip().replace(_ROW_BREAK, " & ") for column in columns]
        cells = rows if len(rows) == len(items) else [item.text for item in items]
        return Phrase(rf"\begin{{bmatrix}} {_ROW_BREAK.join(cells)} \end{{bmatrix}}")

    def element(self, array: Phrase, index: str) -> Phrase:
        base = bracketed(array, Binds.ATOM, self.brackets)
        return Phrase(self._unlike_names(base, index) or f"{{{base}}}_{{{index}}}")

    def negation(self, x: Phrase) -> Phrase:
        return Phrase(rf"\lnot {bracketed(x, Binds.ATOM, self.brackets)}", Binds.NOT)
