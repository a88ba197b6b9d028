"""The door to the methods, which a chain with no equation never loads."""

from revdiff.chain.nodes import Chain
from revdiff.chain.scan import has_equations


def solved(chain: Chain, is_hasty: bool, may_sort: bool = True) -> Chain:
    """With each equation's method in its place."""
    if not has_equations(chain):
        return chain
    from revdiff.numerics.methods import Effort, with_methods

    return with_methods(chain, Effort.HASTY if is_hasty else Effort.THOROUGH if may_sort else Effort.PORTABLE)
