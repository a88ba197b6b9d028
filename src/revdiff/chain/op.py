"""The entry that describes an operation, and the table of all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from revdiff.chain.shapes import Shape, broadcast_shapes, shape_of

if TYPE_CHECKING:
    from revdiff.chain.algebra import Algebra
    from revdiff.chain.steps import Flow, Path, Site

# A float, an array, a chain node or a traced value: whatever the algebra in use works on.
Value: TypeAlias = Any
# A value that is true or false in each element. Python's own True and False stand for "everywhere"
# and "nowhere", and cost nothing.
Mask: TypeAlias = Any
Rule: TypeAlias = Callable[..., Value]

OPS: dict[str, Op] = {}


class Op:
    """An operation. It is called with its arguments, then its `settings`: fixed facts such as an axis.

    It is evaluated by `floats` and `numpy`, or else by `definition`, which composes it from other
    operations for every back end at once. An `expansion` does that too, but at a cost, so only a back end
    with no better way takes it. Neither is ever differentiated: rules are. Its class is its kind.
    """

    gives_mask = has_body = needs_reverse = False

    def __init__(
        self,
        name: str,
        *,
        settings: Sequence[str] = (),
        floats: Rule | None = None,
        numpy: str | Rule | None = None,
        definition: Rule | None = None,
        expansion: Rule | None = None,
        kink: Rule | None = None,
        even_series: Sequence[float] = (),
        odd_series: Sequence[float] = (),
        symbol: str = "",
    ) -> None:
        self.name = name
        self.settings = settings  # Their names.
        self.floats = floats
        self.numpy = numpy  # The name of a ufunc, or a function that takes the numpy module first.
        self.definition = definition
        self.expansion = expansion
        self.kink = kink  # (m, *arguments, result, *settings) -> where there is no single slope
        # Of an even or an odd function: the first four coefficients of its Taylor series at 0 that are not 0.
        self.even_series, self.odd_series = even_series, odd_series
        self.symbol = symbol or name

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def shape(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> Shape:
        return ()

    def has_slope(self, position: int) -> bool:
        """Whether the result can change smoothly with this argument."""
        return False


class Leaf(Op):
    """A parameter, a constant or a length: a node with no arguments."""


class Elementwise(Op):
    """An operation on each element by itself, with NumPy's broadcasting.

    Each rule is called as `rule(m, *arguments, result, *settings)`, where `m` is an algebra.

    - `partials` has a rule for each argument, or None where the slope is always 0.
    - `chooses` gives a mask for each argument: where the result was taken from it.
    - `pins` gives a mask for each argument: where that one, if held fixed, fixes the result.
    """

    def __init__(
        self,
        name: str,
        partials: Sequence[Rule | None],
        *,
        chooses: Rule | None = None,
        pins: Rule | None = None,
        gives_mask: bool = False,
        domain: Sequence[tuple[float, float]] = (),
        **evaluation: Any,
    ) -> None:
        super().__init__(name, **evaluation)
        self.partials = partials
        self.chooses = chooses
        self.pins = pins
        self.gives_mask = gives_mask
        self.domain = domain or [(-3.0, 3.0)] * len(partials)  # Where tests draw each argument from.

    def shape(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> Shape:
        return broadcast_shapes(shapes)

    def has_slope(self, position: int) -> bool:
        return self.partials[position] is not None

    def partials_at(self, m: Algebra, operands: Sequence[Value], positions: Sequence[int]) -> list[Value]:
        """The partials in the arguments at `positions`; `operands` is what a rule is called with."""
        rules: Sequence[Any] = self.partials
        if len(positions) == 1:  # The usual case, and a comprehension is a call of its own.
            return [rules[positions[0]](m, *operands)]
        return [rules[position](m, *operands) for position in positions]


class ArrayOp(Op):
    """An operation on whole arrays. `paths(site, position)` gives its derivative in one argument, as
    sums of linear steps: forward mode follows them, and the reverse sweep follows their transposes.
    """

    def __init__(
        self,
        name: str,
        shape: Callable[..., Shape],
        paths: Callable[[Site, int], list[Path]],
        *,
        smooth_arguments: int | None = None,
        **evaluation: Any,
    ) -> None:
        super().__init__(name, **evaluation)
        self._shape = shape
        self.paths = paths
        self._smooth_arguments = smooth_arguments  # Those after them are indices or masks.

    def shape(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> Shape:
        return self._shape(*shapes, *settings)

    def has_slope(self, position: int) -> bool:
        return self._smooth_arguments is None or position < self._smooth_arguments


class View(ArrayOp):
    """Each element of the result is one of the argument's, at an index that shapes alone decide."""


class Assembly(ArrayOp):
    """An array made of blocks, each of which is an argument."""


class Reduction(ArrayOp):
    """Combines the elements along some axes by the operation named `combine`, starting from `identity`."""

    def __init__(self, *entry: Any, combine: str, identity: float, **evaluation: Any) -> None:
        super().__init__(*entry, **evaluation)
        self.combine, self.identity = combine, identity


class JointOp(Op):
    """An operation with several results, or with no rule in linear steps. Its value is a tuple.

    `RESULT` picks each result from that. Its rules take all the flows at once, in dicts by position.
    """

    def has_slope(self, position: int) -> bool:
        return True

    def shapes(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> Sequence[Shape]:
        raise NotImplementedError

    def results(self, site: Site) -> list[Value]:
        found = self.shapes(list(map(shape_of, site.args)), site.settings)
        return [site.m.result(site.result, position, shape) for position, shape in enumerate(found)]

    def jvp(self, site: Site, tangents: dict[int, Flow]) -> dict[int, Flow]:
        raise NotImplementedError

    def vjp(self, site: Site, moving: Sequence[int], adjoints: dict[int, Flow]) -> dict[int, Flow]:
        raise NotImplementedError

    def varying(self, site: Site, moving: Sequence[int]) -> Sequence[Mask]:
        """Where each result varies."""
        raise NotImplementedError


class Builtin:
    """A function of the language. `build(m, *arguments)` applies it in any algebra.

    `signature` is as a user writes it. `values` says how many leading arguments are values; the rest,
    and all keywords, are whole numbers known when the chain is built, such as an axis.
    """

    def __init__(
        self,
        signature: str,
        summary: str,
        build: Rule,
        *,
        aliases: Sequence[str] = (),
        values: int | None = None,
        op: Op | None = None,
    ) -> None:
        self.name, _, parameters = signature.rstrip(")").partition("(")
        self.signature = signature
        self.summary = summary
        self.build = build
        self.aliases = aliases
        self.values = values
        self.op = op  # The one operation that it applies, if it is no more than that.
        names = parameters.split(", ")
        self.keywords = [name.partition("=")[0] for name in names if "=" in name]
        self.fewest = sum(name.isidentifier() for name in names)
        self.most = None if "..." in names else len(names) - len(self.keywords)


# Under each name and alias, in lower case.
BUILTINS: dict[str, Builtin] = {}


def builtin(signature: str, summary: str, build: Rule, **options: Any) -> None:
    entry = Builtin(signature, summary, build, **options)
    BUILTINS.update(dict.fromkeys((entry.name, *entry.aliases), entry))


def register(op: Op, signature: str = "", summary: str = "", aliases: Sequence[str] = ()) -> Op:
    """Adds an operation to the table and, if it has a signature, to the language."""
    OPS[op.name] = op
    if signature:
        builtin(signature, summary, lambda m, *arguments: m[op](*arguments), aliases=aliases, op=op)
    return op


def elementwise(
    signature: str, summary: str, *partials: Rule | None, aliases: Sequence[str] = (), **options: Any
) -> None:
    """One entry of the table. A bare name in place of a signature keeps it out of the language."""
    name, is_public, _ = signature.partition("(")
    register(Elementwise(name, partials, **options), signature if is_public else "", summary, aliases)


PARAMETER = register(Leaf("parameter"))
CONSTANT = register(Leaf("constant", settings=["value"], floats=lambda x: x, numpy=lambda np, x: x))
RESULT = register(
    ArrayOp(
        "result",
        lambda results, position, shape: shape,
        lambda site, _: [],
        settings=["position", "shape"],
        floats=lambda results, position, shape: results[position],
        numpy=lambda np, results, position, shape: results[position],
    )
)
