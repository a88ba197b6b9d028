"""Bratu's equation, Δu + λ·exp(u) = 0 on the unit square, by Newton's method with a sparse Jacobian."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import revdiff


def solve(side=100, strength=6.0):
    line = sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(side, side)) * (side + 1) ** 2
    laplacian = sparse.kronsum(line, line, "csr")

    def residual(u):
        return laplacian @ u + strength * np.exp(u)

    f, u = revdiff.compile(residual, sparse=True), np.zeros(side * side)
    for step in range(20):
        error = np.abs(f(u)).max()
        print(f"step {step}: residual {error:.1e}")
        if error < 1e-9:
            break
        u -= spsolve(f.jacobian(u), f(u))
    print(f"{f.jacobian(u).nnz:,} entries for {len(u):,} unknowns; the peak is {u.max():.4f}")
    return u.reshape(side, side)


if __name__ == "__main__":
    solve()
