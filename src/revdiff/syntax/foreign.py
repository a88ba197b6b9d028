"""What textbooks, spreadsheets, MATLAB, Wolfram's language and others call a function, and its formula."""

from __future__ import annotations

import re
from collections.abc import Sequence

_NORMAL = "exp(-(({0} - {1})/{2})^2/2)/({2}*sqrt(2*pi))"
_RENAMED = {
    "log10": "lg",
    "log2": "lb ld",
    "tan": "tg",
    "cot": "ctg cotg cotan",
    "csc": "cosec",
    "csch": "cosech",
    "sin": "sen",
    "sinh": "sh",
    "cosh": "ch",
    "atan": "arctg",
    "asinh": "arsinh",
    "acosh": "arcosh",
    "atanh": "artanh",
    "sign": "sgn signum",
    "abs": "fabs",
    "ceil": "ceiling",
    "factorial": "fact",
    "lgamma": "loggamma lngamma",
    "digamma": "psi",
    "sigmoid": "logistic expit logisticsigmoid",
    "lambertw": "productlog",
    "normcdf": "normsdist pnorm",
    "ndtri": "normsinv norm.s.inv qnorm norminv",
    "erfinv": "inverseerf",
    "cbrt": "cuberoot",
    "sum": "total",
    "len": "length numel",
}
# By the name in lower case, and then by the number of arguments. Each argument comes in brackets if needed.
FUNCTIONS: dict[str, dict[int, str]] = {
    **{name: {1: f"{ours}({{0}})"} for ours, names in _RENAMED.items() for name in names.split()},
    **{f"{name}d": {1: f"{name}({{0}}°)"} for name in ("sin", "cos", "tan", "sec", "csc", "cot")},
    **{f"a{name}d": {1: f"a{name}({{0}})*180/pi"} for name in ("sin", "cos", "tan")},
    **{
        prefix + name: {1: f"a{reciprocal}(1/{{0}})"}
        for prefix in ("a", "arc")
        for name, reciprocal in (("sec", "cos"), ("csc", "sin"), ("sech", "cosh"), ("csch", "sinh"))
    },
    **{name: {1: "atanh(1/{0})"} for name in ("acoth", "arccoth")},
    **{name: {1: "{0}°"} for name in ("radians", "deg2rad")},
    **{name: {1: "{0}*180/pi"} for name in ("degrees", "rad2deg")},
    **{name: {1: "sign({0})*floor(abs({0}))"} for name in ("trunc", "fix", "integerpart")},
    **{name: {2: "{0} - {1}*sign({0}/{1})*floor(abs({0}/{1}))"} for name in ("rem", "fmod")},
    **{
        name: {2: "{0}!/({1}!*({0} - {1})!)"}
        for name in ("binomial", "binom", "choose", "comb", "combin", "nchoosek", "ncr")
    },
    **{name: {1: "exp(-{0}^2/2)/sqrt(2*pi)", 3: _NORMAL} for name in ("normpdf", "dnorm")},
    **{
        name: {4: f"where({{3}}, normcdf(({{0}} - {{1}})/{{2}}), {_NORMAL})"}
        for name in ("normdist", "norm.dist")
    },
    **{name: {2: "sign({0})*abs({0})^(1/{1})"} for name in ("nthroot", "surd")},
    "norm.s.dist": {2: "where({1}, normcdf({0}), exp(-{0}^2/2)/sqrt(2*pi))"},
    "power": {2: "{0}^{1}"},
    "exp2": {1: "2^{0}"},
    "pow2": {1: "2^{0}"},
    "exp10": {1: "10^{0}"},
    "square": {1: "{0}^2"},
    "logit": {1: "ln({0}/(1 - {0}))"},
    "heaviside": {1: "(1 + sign({0}))/2"},
    "unitstep": {1: "{0} >= 0"},
    "atan2d": {2: "atan2({0}, {1})*180/pi"},
    "sumproduct": {2: "sum({0}*{1})"},
    "pi": {0: "pi"},
}
# Functions of ours that take other arguments there, or that mean something else.
_MORE_ARGUMENTS = {
    ("normcdf", 3): "normcdf(({0} - {1})/{2})",
    ("round", 2): "round({0}*10^{1})/10^{1}",
}
_SPREADSHEET = {("LOG", 1): "log10({0})", ("ATAN2", 2): "atan2({1}, {0})", ("INT", 1): "floor({0})"}
_WOLFRAM = {
    ("Log", 1): "ln({0})",
    ("Log", 2): "log({1}, {0})",
    ("ArcTan", 2): "atan2({1}, {0})",
    ("Sinc", 1): "sinc({0}/pi)",
    ("Gamma", 2): "gamma({0})*gammaincc({0}, {1})",
    ("Round", 2): "round({0}/{1})*{1}",
    ("ArcCot", 1): "atan(1/{0})",
    ("PolyGamma", 1): "digamma({0})",
    ("D", 2): "diff({0}, {1})",
    ("N", 1): "{0}",
}
_JOINED = {"average": "mean([{}])", "product": "prod([{}])", "sumsq": "sum([{}]^2)"}
_RANGED = {"Integrate": "integral", "NIntegrate": "integral", "Sum": "sum", "Product": "prod"}
_ATOM = r"[\d.]+|[^\W\d]\w*|\w*\([^()]*\)|\[[^][]*\]"


def translation(name: str, arguments: Sequence[str], is_square: bool) -> str | None:
    """The call in our language, if it differs by more than its brackets. Wolfram's are square."""
    key, lower = (name, len(arguments)), name.lower()
    if (
        is_square
        and len(arguments) == 2
        and (span := re.fullmatch(r"\{(\w+),([^,]+)(?:,([^,]+))?\}", arguments[1]))
    ):
        variable, first, last = (part and part.strip() for part in span.groups())
        if name in ("Sum", "Product") and not last:
            first, last = "1", first
        if name in _RANGED and last:
            return f"{_RANGED[name]}({arguments[0]}, {variable}={first}..{last})"
        return f"diff({arguments[0]}, {variable}, {first})" if name == "D" else None
    if lower in _JOINED or (name == "SUM" and len(arguments) > 1):
        return _JOINED.get(lower, "sum([{}])").format(", ".join(arguments))
    if name in ("AND", "OR", "And", "Or"):
        return f" {lower} ".join(arguments)
    template = (
        (_WOLFRAM if is_square else _SPREADSHEET).get(key)
        or _MORE_ARGUMENTS.get((lower, len(arguments)))
        or FUNCTIONS.get(lower, {}).get(len(arguments))
    )

    def filled(place: re.Match[str]) -> str:
        text, is_alone = arguments[int(place[2])], place[1] and place[3]
        return f"{place[1] or ''}{text if is_alone else bracketed(text)}"

    return template and re.sub(r"(\(|, )?\{(\d)\}(?=([,)])?)", filled, template)


def bracketed(text: str) -> str:
    return text if re.fullmatch(_ATOM, text) else f"({text})"
