"""Payne and Hanek's reduction: the quarter turns in an angle of any size, by integer arithmetic.

x is a 53-bit integer times a power of two. In x * 2/π, the early bits of 2/π only add whole turns and the
late ones are too small to matter, so a window of 192 bits is enough wherever it falls.
"""

from __future__ import annotations

from itertools import pairwise

from revdiff.native.elementary.arithmetic import (
    EXPONENT_BIAS,
    FRACTION_BITS,
    Pair,
    exact_product,
    fused,
    ordered_sum,
)
from revdiff.native.elementary.coefficients import HALF_PI, TWO_OVER_PI
from revdiff.native.ir.registers import INT, Register, Type, select

HUGE = 2.0**24  # From here up, subtracting multiples of a three-part π/2 is no longer exact enough.


def _turns(x: Register) -> Register:
    """The fraction of a full turn in |x|, as a 128-bit fixed-point number."""
    bits = abs(x).as_bits()
    whole: Register = ((bits & 2**FRACTION_BITS - 1) | 2**FRACTION_BITS).convert("zext", "i128")
    # The table starts with a word of zeros, and two bits before the binary point count quarter turns.
    start = (bits >> FRACTION_BITS) + (64 - 2 - EXPONENT_BIAS - FRACTION_BITS)
    table = x.function.table("two_over_pi", INT, TWO_OVER_PI).at(start >> 6)
    words: list[Register] = [table.at(index).load() for index in range(4)]
    window = [word.intrinsic("fshl", following, start) for word, following in pairwise(words)]
    high, middle, low = (word.convert("zext", "i128") for word in window)
    return whole * ((high << 64) | middle) + ((whole * low) >> 64)


def _radians(quarter_turns: Register) -> Pair:
    """Converts a signed 128-bit fraction of a quarter turn."""

    def piece(place: int, mask: int) -> Register:
        return ((quarter_turns >> place).convert("trunc", "i64") & mask).convert("sitofp", "double")

    fraction = ordered_sum(piece(64, -(2**11)) * 2.0**-64, piece(22, 2**53 - 1) * 2.0**-106)
    rest = fused(piece(0, 2**22 - 1), 2.0**-128, fraction.low)
    high, low = exact_product(fraction.high, HALF_PI[0])
    return ordered_sum(high, fused(rest, HALF_PI[0], fused(fraction.high, HALF_PI[1], low)))


def _reduce_one(x: Register) -> list[Register]:
    turns = select(x < 0, -_turns(x), _turns(x))
    quadrant = ((turns + 2**125) >> 126).convert("trunc", "i64")
    high, low = _radians(turns << 2)
    return [quadrant, high + (x - x), -low]  # x - x makes NaN of an infinite angle.


def _bundle(parts: list[Register]) -> Register:
    """Several values as the one structure that a function can return."""
    type_ = Type("{" + ", ".join(str(part.type) for part in parts) + "}")
    bundle = Register(parts[0].function, type_, "poison")
    for index, part in enumerate(parts):
        bundle = part.function.pure(type_, f"insertvalue {bundle}, {part}, {index}")
    return bundle


def _reduce_huge_lanes(x: Register, *parts: Register) -> Register:
    function = x.function
    results = [function.variable(part) for part in parts]
    with function.count(0, x.type.lanes) as lane, function.when(abs(x.lane(lane)) >= HUGE):
        for result, part in zip(results, _reduce_one(x.lane(lane)), strict=True):
            result.set(result.get().with_lane(lane, part))
    return _bundle([result.get() for result in results])


def reduce_huge(x: Register, parts: list[Register]) -> list[Register]:
    """A reduction's quadrant, angle and excess, put right in the lanes where x is huge."""
    bundle = x.function.outlined(_reduce_huge_lanes, x, *parts)
    return [x.function.pure(part.type, f"extractvalue {bundle}, {index}") for index, part in enumerate(parts)]
