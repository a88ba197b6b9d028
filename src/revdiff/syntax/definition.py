"""A checked definition: its parameters, and its body as a flat list of instructions for a stack."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from revdiff.errors import Span

MAX_NODES = 2_000_000

# What an instruction does with its payload and the top `count` entries of the stack:
Action: TypeAlias = Literal[
    "number",  # pushes the number
    "load",  # pushes the parameter or local in this slot
    "store",  # pops a new local, which has this name
    "apply",  # applies the operation
    "build",  # calls the function on the chain and the entries
    "call",  # expands the definition; the payload also gives the parameter that each entry goes to
    "noise",  # marks the top entry as the written value of this parameter, which has a ±
    "repeat",  # builds the loop, from its ends and the starts of its states
    "solve",  # builds the equation, from its starts or limits
    "distinguish",  # gives this slot a node of its own, for a derivative to be taken in
    "mark",  # does the same for the top entry, and pushes it twice
]

# The action, its payload, the count, and the text that it came from.
Instruction: TypeAlias = tuple[Action, Any, int, Span]

MAX_LOOP_DEPTH = 12


class Repetition(NamedTuple):
    """`code` is the step's. It has the slots of the code around it, and then the counter and the states.

    `pick` is the position of the one state that is wanted, as in `iterate(…)[0]`.
    """

    kind: str
    counter: str
    states: Sequence[str]
    pick: int | None
    code: Sequence[Instruction]


class Posed(NamedTuple):
    """A "root", an "integral" or a "system". `code` gives its residuals, integrand or rates, and has the
    slots of the code around it, and then `names`.
    """

    kind: str
    names: Sequence[str]
    code: Sequence[Instruction]
    tolerance: float


class Parameter:
    """`value` and `sigma`, the uncertainty, are constant expressions: definitions without parameters."""

    __slots__ = ("name", "sigma", "span", "value")

    def __init__(
        self, name: str, span: Span, value: Definition | None = None, sigma: Definition | None = None
    ) -> None:
        self.name = name
        self.span = span
        self.value = value
        self.sigma = sigma


class Definition:
    """It has no shapes: those come from the arguments that a chain is built for.

    An expression without a header has the name "". `size` counts nodes with every call expanded.
    `inherited` has the parameters with a ± that its calls leave as written, with names like `area.r`.
    """

    __slots__ = ("code", "has_loops", "inherited", "name", "parameters", "size", "span")

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        code: Sequence[Instruction],
        size: int,
        span: Span,
        inherited: Mapping[Parameter, str],
        has_loops: bool = False,
    ) -> None:
        self.has_loops = has_loops
        self.name = name
        self.parameters = parameters
        self.code = code
        self.size = size
        self.span = span
        self.inherited = inherited

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]
