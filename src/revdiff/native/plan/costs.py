"""What a loop's body costs to run and to compile."""

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT
from revdiff.chain.ops.rare import FromScipy
from revdiff.chain.scan import all_nodes, work
from revdiff.native.elementary import FUNCTIONS

# With more elementary functions than this, each is called, and not written out at every use.
MOST_INLINED = 24
_FUNCTION_WEIGHT, _CALL_WEIGHT = 30, 3000
PLAIN_POWERS = (-4, -3, -2, -1, 2, 3, 4, 5, 6)
_SLOW = ("div", "sqrt")


def is_elementary(node: Node) -> bool:
    if node.op is ops.POW and node.args[1].op is CONSTANT:
        return node.args[1].setting("value") not in PLAIN_POWERS
    return node.op.name in FUNCTIONS


def is_on_scalars(body: Chain) -> bool:
    """Whether one kernel can run it. It may have loops of its own."""
    return not any(node.shape for node in all_nodes(body))


def elementary_count(body: Chain) -> int:
    return sum(map(is_elementary, all_nodes(body)))


def instructions(node: Node) -> int:
    return 1 + _FUNCTION_WEIGHT * is_elementary(node) + 8 * (node.op.name in _SLOW)


def weight(body: Chain) -> int:
    """About how many instructions a run of the body takes."""
    return work(body, lambda node: _CALL_WEIGHT if isinstance(node.op, FromScipy) else instructions(node))


def code_size(body: Chain) -> int:
    """About how many instructions the body is written as."""
    is_inlined = elementary_count(body) <= MOST_INLINED
    return work(body, instructions if is_inlined else lambda node: 1, unknown_length=1)
