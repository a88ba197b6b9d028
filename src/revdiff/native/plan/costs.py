"""What a loop's body costs to run and to compile."""

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT
from revdiff.native.elementary import FUNCTIONS

# With more elementary functions than this, each is called, and not written out at every use.
MOST_INLINED = 24
_FUNCTION_WEIGHT = 30
_SLOW = ("div", "sqrt")


def is_elementary(node: Node) -> bool:
    if node.op is ops.POW and node.args[1].op is CONSTANT:
        return node.args[1].setting("value") not in (-1, 2, 3, 4)
    return node.op.name in FUNCTIONS


def elementary_count(body: Chain) -> int:
    return sum(map(is_elementary, body.nodes))


def weight(body: Chain) -> int:
    """About how many instructions a run of the body takes."""
    divisions = sum(node.op.name in _SLOW for node in body.nodes)
    return len(body.nodes) + _FUNCTION_WEIGHT * elementary_count(body) + 8 * divisions


def code_size(body: Chain) -> int:
    """About how many instructions the body is written as."""
    return weight(body) if elementary_count(body) <= MOST_INLINED else len(body.nodes)
