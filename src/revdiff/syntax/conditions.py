"""Keeps an array of conditions, which holds ones and zeros, from being taken for a list of indices."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import OPS
from revdiff.errors import ShapeError

_GIVE_CONDITIONS = {
    OPS[name]
    for name in (
        *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
        *("logical_and", "logical_or", "logical_not"),
    )
}
# As in NumPy, each gives conditions if these of its arguments are.
_KEEP_CONDITIONS = {
    **{
        OPS[name]: slice(None)
        for name in (
            *("root", "add", "mul", "abs", "maximum", "minimum", "max_of", "min_of"),
            *("index", "reshape", "transpose", "broadcast", "join"),
        )
    },
    OPS["take"]: slice(1),
    OPS["where"]: slice(1, None),
}
_INDEX_ARGUMENT = {OPS["take"]: 1, OPS["position"]: 0}


def conditions_in(chain: Chain, parameters: Collection[int] = ()) -> set[Node]:
    """The nodes that are true or false, given the positions of the parameters that are."""
    found = {chain.parameters[position] for position in parameters}
    for node in chain.nodes:
        if node.op in _GIVE_CONDITIONS or (
            node.op in _KEEP_CONDITIONS
            and node.args
            and found.issuperset(node.args[_KEEP_CONDITIONS[node.op]])
        ):
            found.add(node)
    return found


def check_indices(chain: Chain, parameters: Collection[int]) -> None:
    indexings = [node for node in chain.nodes if node.op in _INDEX_ARGUMENT]
    conditions = conditions_in(chain, parameters) if indexings else ()
    for node in indexings:
        if (index := node.args[_INDEX_ARGUMENT[node.op]]).shape and index in conditions:
            raise ShapeError(
                "a condition cannot pick elements, since a shape cannot depend on values; "
                "write where(condition, x, 0), or 1*(condition) for the indices 0 and 1",
                node.span,
            )


def check_captured_indices(outer: Chain, body: Chain, captures: Sequence[Node]) -> None:
    """`captures` are what the body's last parameters stand for."""
    conditions = conditions_in(outer) if any(x.shape for x in captures) else ()
    first = len(body.parameters) - len(captures)
    check_indices(body, [position for position, x in enumerate(captures, first) if x in conditions])
