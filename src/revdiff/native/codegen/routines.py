"""The kernel that calls LAPACK, for the CPU. A tile is one matrix of a stack."""

from __future__ import annotations

from math import nan

from revdiff.native.codegen.cpu import CpuKernel
from revdiff.native.codegen.python_api import call_scipy
from revdiff.native.ir.registers import DOUBLE, INT32, Register, select


class RoutineKernel(CpuKernel):
    """The loop's last axes are the rows and columns of the array that it rewrites. It may read a factor."""

    def write_tile(self, tile: Register) -> None:
        function, name = self.function, self.loop.routine
        outer = self.outer_indices(tile, self.rank - 2)
        cursors = [self.cursor(position, outer, None) for position in range(len(self.accesses))]
        *factor, array = (cursor.start for cursor in cursors if cursor)
        height, width = self.word(lambda t: t.loop.extents[-2]), self.word(lambda t: t.loop.extents[-1])
        rows, columns = (self._place(x.convert("trunc", "i32")) for x in (height, width))
        status = function.stack(INT32)
        how = self._letter("T" if name.endswith("transposed") else "N")
        if name.startswith("solve_lower"):  # X = L⁻¹·B is Xᵀ = Bᵀ·L⁻ᵀ.
            right, upper, plain = map(self._letter, "RUN")
            one = self._place(function.constant(DOUBLE, 1.0))
            sizes = columns, rows, one, *factor, rows, array, columns
            call_scipy(function, "blas", "dtrsm", right, upper, how, plain, *sizes)
        elif name.startswith("solve_lu"):
            swaps = factor[0].at(width * width)
            call_scipy(
                function,
                "lapack",
                "dgetrs",
                how,
                columns,
                rows,
                *factor,
                columns,
                swaps,
                array,
                columns,
                status,
            )
        else:
            if name == "cholesky":
                call_scipy(function, "lapack", "dpotrf", self._letter("U"), rows, array, rows, status)
            else:
                swaps = array.at(width * width)
                call_scipy(function, "lapack", "dgetrf", rows, rows, array, rows, swaps, status)
                self._keep_diagonal(array, swaps, width)
            with (
                function.when(status.load(INT32).differs(0), rare=True),
                function.count(0, width * width) as i,
            ):
                array.at(i).store(function.constant(DOUBLE, nan))

    def _keep_diagonal(self, array: Register, swaps: Register, side: Register) -> None:
        """In the row after the swaps, with the sign of each."""
        with self.function.count(0, side) as i:
            pivot, row = array.at(i * side + i).load(DOUBLE), swaps.at(i, "i32").load(INT32)
            swaps.at(side + i).store(select(row.convert("zext", "i64").equals(i + 1), pivot, -pivot))

    def _place(self, value: Register) -> Register:
        """Fortran takes everything by its address."""
        place = self.function.stack(value.type)
        place.store(value)
        return place

    def _letter(self, letter: str) -> Register:
        return self._place(self.function.constant(INT32.of("i8"), ord(letter)))
