"""When the steps of a differential equation should be implicit.

Accuracy limits a step where the solution bends. If it is all but straight, stability must be the limit.
Then implicit steps are tried, and kept for as long as they are much the longer.
"""

from __future__ import annotations

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.op import Mask
from revdiff.numerics.blocks import Block, State

_SUSPICIOUS_STEPS, _STEPS_BETWEEN_TRIES, _STEPS_WORTH_A_TRY = 8.0, 30.0, 30.0
_GAIN = 3.0  # How much longer an implicit step must be to pay for itself.


class Stiffness:
    """`s.explicit_step` is the last explicit one's length while the steps are implicit, and otherwise 0.

    A hasty solution has no implicit steps, and gives up instead.
    """

    def __init__(self, m: Block, problem: Problem, is_hasty: bool) -> None:
        self._m, self._is_hasty = m, is_hasty
        self._least_bend = max(1e-3, 100 * problem.tolerance) ** 2

    def start(self, s: State) -> None:
        s.suspicion = 0.0
        if not self._is_hasty:
            s.explicit_step, s.wait = 0.0, 0.0

    def is_stiff(self, s: State) -> Mask:
        return False if self._is_hasty else self._m.is_less(0.0, s.explicit_step)

    def watch(self, s: State, step: State) -> None:
        m, size = self._m, abs(step.length)
        is_held = (s.longest < 2.0 * size) & (step.left > _STEPS_WORTH_A_TRY * size)
        suspicion = m.select((step.bend < self._least_bend) & is_held, s.suspicion + 1.0, 0.8 * s.suspicion)
        s.suspicion = m.select(step.is_taken & m.no(step.crosses), suspicion, s.suspicion)
        is_suspected = s.suspicion > _SUSPICIOUS_STEPS
        if self._is_hasty:
            s.failure = m.select(is_suspected, float(Failure.GAVE_UP), s.failure)
            return
        begins = m.no(step.is_stiff) & is_suspected & (s.wait <= 0.0)
        is_slow = (s.longest < _GAIN * s.explicit_step) & (s.longest > 0.0)
        ends = step.is_stiff & (is_slow | (step.stiffness < 1.0))
        s.longest = m.select(begins, 3.0 * _GAIN * s.longest, s.longest)
        s.explicit_step = m.select(begins, size, m.select(ends, 0.0, s.explicit_step))
        s.suspicion, s.wait = m.choose(
            step.is_stiff, [0.0, _STEPS_BETWEEN_TRIES], [s.suspicion, s.wait - 1.0]
        )
