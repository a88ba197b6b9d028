"""The algebra of NumPy arrays. Use it inside `numpy.errstate(all="ignore")`: NaN is a result here."""

from __future__ import annotations

from functools import partial

import numpy as np

from revdiff.chain.algebra import Algebra
from revdiff.chain.equation import EquationOp
from revdiff.chain.op import Op, Rule


class Arrays(Algebra):
    def bind(self, op: Op) -> Rule:
        if isinstance(op, EquationOp):
            from revdiff.interpret.equations import run_equation

            return partial(run_equation, self, op)
        if op.has_body:
            from revdiff.interpret.scans import run_scan

            return partial(run_scan, self)
        if op.numpy is None:
            return self.composed(op)
        if callable(op.numpy):
            return partial(op.numpy, np)
        module, _, name = op.numpy.rpartition(".")
        if not module:
            function: Rule = getattr(np, name)
        elif op.definition:  # Composing it is quicker than loading SciPy.
            function = self.composed(op)
        else:
            from scipy import special

            function = getattr(special, name)
        return function


ARRAYS = Arrays()
