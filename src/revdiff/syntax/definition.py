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
    "named",  # pushes this named value, which is worked out where it is first needed
    "keep",  # pops what this named value is from here on
    "forget",  # drops all that were kept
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
    """`value` is a definition without parameters. So is `sigma`, the uncertainty, unless it is made from the
    value or from columns.
    """

    __slots__ = ("name", "sigma", "span", "value")

    def __init__(
        self, name: str, span: Span, value: Definition | None = None, sigma: Definition | None = None
    ) -> None:
        self.name = name
        self.span = span
        self.value = value
        self.sigma = sigma


class NamedValue(Parameter):
    """As in `r = 1.2 ± 0.1`. It is a given value if it rests on no other."""

    __slots__ = ("is_given",)

    def __init__(
        self, name: str, span: Span, value: Definition, sigma: Definition | None, is_given: bool
    ) -> None:
        super().__init__(name, span, value, sigma)
        self.is_given = is_given


class PointValue(NamedValue):
    """One of `--at`. A solver takes it for a start, and not for a constant."""

    __slots__ = ()


class Definition:
    """It has no shapes: those come from the arguments that a chain is built for.

    A bare expression without parameters has the name "". `size` counts nodes with every call expanded.
    `inherited` has the given values that it rests on, and the parameters with a ± that its calls leave as
    written, with names like `area.r`. A call of one that `is_bare` takes what it leaves out by name.
    """

    __slots__ = ("code", "has_loops", "inherited", "is_bare", "name", "notes", "parameters", "size", "span")

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        code: Sequence[Instruction],
        size: int,
        span: Span,
        inherited: Mapping[Parameter, str],
        has_loops: bool = False,
        is_bare: bool = False,
        notes: Sequence[tuple[str, Span]] = (),
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.code = code
        self.size = size
        self.span = span
        self.inherited = inherited
        self.has_loops = has_loops
        self.is_bare = is_bare
        self.notes = notes

    def replace(self, **changes: Any) -> Definition:
        return Definition(**{name: getattr(self, name) for name in self.__slots__} | changes)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def with_parameters(self, parameters: Sequence[Parameter]) -> Definition:
        """Its own parameters, by name, may come in another order and among others."""
        slots = {parameter.name: slot for slot, parameter in enumerate(parameters)}
        loads: list[Instruction] = [("load", slots[name], 0, self.span) for name in self.names]
        call: Instruction = ("call", (self, range(len(loads))), len(loads), self.span)
        return self.replace(parameters=parameters, code=[*loads, call])
