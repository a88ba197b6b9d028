"""The table of operations, a module for each family. A pass that singles one out uses its name here."""

from typing import cast

from revdiff.chain.op import OPS, Reduction
from revdiff.chain.ops import exponential, layout, linear_algebra, logic, piecewise, special, trigonometric
from revdiff.chain.ops import factorisations as factorisations
from revdiff.chain.ops import rare as rare
from revdiff.chain.ops import reductions as reductions
from revdiff.chain.ops import running as running

__all__ = ["exponential", "linear_algebra", "logic", "piecewise", "special", "trigonometric"]

ROOT, REDUCED_SCALAR, POW, MATMUL = OPS["root"], OPS["reduced_scalar"], OPS["pow"], OPS["matmul"]
INDEX, RESHAPE, TRANSPOSE, BROADCAST = OPS["index"], OPS["reshape"], OPS["transpose"], OPS["broadcast"]
JOIN, SCATTER, TAKE = OPS["join"], OPS["scatter"], OPS["take"]
LENGTH, SELECT = OPS["length"], OPS["select"]
# Only the methods for equations use these, after every derivative is taken. So they are not in the table.
LOOKUP, ORDER = layout.LOOKUP, layout.ORDER
SUM = cast(Reduction, OPS["sum"])
# These raise for a bad argument. Where nothing can raise, their expansions give NaN.
CHECKS = OPS["position"], OPS["whole"]
