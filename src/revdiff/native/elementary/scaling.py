"""Takes doubles apart into mantissa and exponent, and puts them together again.

Exponents are whole numbers held in doubles. AVX-512 has instructions for both jobs, which give the same
bits as the portable code.
"""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import (
    EXPONENT_BIAS,
    FRACTION_BITS,
    ROUNDER,
    SMALLEST_NORMAL,
    fused,
    is_finite_nonzero,
)
from revdiff.native.ir.registers import INT32, Register, Type, select

WIDEST_SCALE = 2000.0

_REGISTER = Type("double", 8)
_CURRENT_ROUNDING = 4
_POSITIVE_FROM_1_TO_2 = 4


def _fills_avx512_registers(x: Register) -> bool:
    return x.function.module.target.has("avx512f") and x.type.lanes >= _REGISTER.lanes


def _lanes(first: Register, second: Register, start: int, count: int) -> Register:
    """`count` lanes of the two vectors laid end to end."""
    picks = ", ".join(f"i32 {lane}" for lane in range(start, start + count))
    instruction = f"shufflevector {first}, {second}, <{count} x i32> <{picks}>"
    return first.function.pure(Type("double", count), instruction)


def _avx512(instruction: str, *operands: Register, option: int | None = None) -> Register:
    """Runs an instruction on each register's worth of the operands."""
    function, lanes = operands[0].function, operands[0].type.lanes
    if lanes > _REGISTER.lanes:
        first, second = (
            _avx512(instruction, *(_lanes(x, x, start, lanes // 2) for x in operands), option=option)
            for start in (0, lanes // 2)
        )
        return _lanes(first, second, 0, lanes)
    options = [] if option is None else [function.constant(INT32, option)]
    every_lane, rounding = function.constant(Type("i8"), -1), function.constant(INT32, _CURRENT_ROUNDING)
    arguments = [*operands, *options, operands[0], every_lane, rounding]
    return function.call(f"llvm.x86.avx512.mask.{instruction}.pd.512", _REGISTER, *arguments, pure=True)


def power_of_two(exponent: Register, times: float = 1.0) -> Register:
    """2^round(exponent * times), which must be a normal number."""
    return (fused(exponent, times, ROUNDER + EXPONENT_BIAS).as_bits() << FRACTION_BITS).as_double()


def scale(x: Register, exponent: Register) -> Register:
    """x * 2^exponent, for |exponent| up to WIDEST_SCALE. A subnormal result rounds only once."""
    if _fills_avx512_registers(x):
        return _avx512("scalef", x, exponent)
    # The power may be out of range though the result is not, so apply it in halves: one rounded each way.
    return x * power_of_two(exponent, 0.5 - 2.0**-20) * power_of_two(exponent, 0.5 + 2.0**-20)


def decompose(x: Register) -> tuple[Register, Register]:
    """m and e with |x| = m * 2^e and √½ ≤ m < √2. For 0, inf and NaN, e is -inf, inf and NaN."""
    if _fills_avx512_registers(x):
        mantissa, exponent = _avx512("getmant", x, option=_POSITIVE_FROM_1_TO_2), _avx512("getexp", x)
        upper = mantissa >= math.sqrt(2)
        return select(upper, mantissa * 0.5, mantissa), select(upper, exponent + 1, exponent)
    size = abs(x)
    subnormal = size < SMALLEST_NORMAL
    bits = select(subnormal, size * 2.0**64, size).as_bits()
    # Counting from √½ instead of 1 makes mantissas from √2 up carry into the exponent.
    lowest = x.like(math.sqrt(0.5)).as_bits()
    shifted = bits + (x.like(1.0).as_bits() - lowest)
    mantissa = ((shifted & 2**FRACTION_BITS - 1) + lowest).as_double()
    biased = ((shifted >> FRACTION_BITS) | x.like(ROUNDER).as_bits()).as_double()
    exponent = biased - select(subnormal, ROUNDER + EXPONENT_BIAS + 64, ROUNDER + EXPONENT_BIAS)
    return mantissa, select(is_finite_nonzero(x), exponent, select(subnormal, -math.inf, size))
