"""NumPy programs of a vector `x` (4), a matrix `A` (3 by 4) and a square matrix `S`, as source text."""

import numpy
import scipy.special

# HIPS autograd can run these too.
SHARED = """
x[0] * x[1] - x[2] / x[3] + 2 ** x[0] - 3 / x[1]
-x + abs(x) ** 1.5 + x % 0.7 + (x * x + 1) ** x
np.sin(x) * np.cos(A) + np.tan(x / 3) + np.arctan2(A, x) + np.hypot(A, x)
np.sinh(x) + np.cosh(x) * np.tanh(x) + np.arcsinh(x) + np.arccosh(2 + x**2) + np.arctanh(x / 9)
np.arcsin(x / 9) * np.arccos(x / 9) + np.arctan(x) + np.sinc(x)
np.exp(x) * np.expm1(x) + np.exp2(x) + np.log(x**2) + np.log2(x**2) + np.log10(x**2) + np.log1p(x**2)
np.sqrt(np.square(x) + 1) + np.reciprocal(x) + np.fabs(x) + np.power(x, 3) + np.deg2rad(x) * np.rad2deg(x)
np.logaddexp(x, A) + np.logaddexp2(x, A)
np.maximum(x, A) * np.minimum(A, 0.1) + np.fmax(x, A) + np.fmin(x, A) + np.clip(A, -0.5, 0.5)
np.where(A > 0, A**2, x * A) + np.floor(x) + np.sign(A) + (A > x) * A
1 / (1 + np.exp(-A)) + np.log(1 + np.exp(x)) + np.exp(x) / (1 + np.exp(x))
np.log(np.sum(np.exp(A), axis=1))
np.log((np.exp(A) / np.sum(np.exp(A), axis=1, keepdims=True))[np.arange(3), [1, 0, 3]])
A.sum() + A.sum(0) + A.mean(axis=1, keepdims=True) + np.prod(A, axis=0) + x.prod()
A.max() * A.min(axis=0) + np.max(A, axis=-1, keepdims=True)
np.var(A) + np.std(A, axis=0, ddof=1) + A.var(axis=1, keepdims=True) + x.std()
np.cumsum(A, axis=1) + np.cumsum(x)
np.diff(A) + np.diff(x) + np.diff(A, 2, axis=0)[:, 1:]
A @ x + np.dot(A, x) * np.dot(x, A.T) + np.dot(x, x) + (x @ S)[:3]
A @ S @ A.T + np.outer(x[:3], x[1:]) + np.inner(A, A)
np.matmul(A.reshape(3, 2, 2), S.reshape(4, 1, 2, 2))
np.dot(A.reshape(3, 2, 2), S.reshape(4, 2, 2))
np.tensordot(A.reshape(3, 2, 2), S.reshape(2, 2, 4)) + np.tensordot(A, S, axes=([1], [0]))
np.kron(A, S[:2, :2])
np.cross(A[:, 0], x[:3])
np.trace(S) + np.diag(S) + np.diag(x) + np.tril(S) * np.triu(S, -1)
np.einsum("ij,j->i", A, x) + np.einsum("ij,jk,lk->l", A, S, A) + np.einsum("ij,ij->", A, A)
np.einsum("...j,...j->...", A, A) + np.einsum("i,j->ij", x, x[:3])
np.linalg.norm(x) + np.linalg.norm(A) + np.linalg.norm(A, axis=0) + np.linalg.norm(x * x, 3)
np.linalg.solve(S, x) + np.linalg.solve(S, A.T).T + np.linalg.inv(S)[:3]
np.linalg.det(S) + np.linalg.det(S[:3, :3]) + np.linalg.det(S[:2, :2]) + np.linalg.slogdet(S[::-1])[1]
np.linalg.cholesky(S @ S.T)
A[1] * A[-1, 2] + A[::2, ::-1][1] + A[..., None][0, :, 0] + x[None]
A[[0, 2, 0]] + A[:, [1, 1, 3, -1]] + A[[0, 1], [2, 2]].sum() + x[np.array([[0, 0, 1, 3]])]
A.reshape(2, 3, 2)[[0, 1], :, [1, 0]] + A.reshape(2, 3, 2)[1, ..., 0]
A.reshape(2, 3, 2)[:, [0, 1], ..., [1, 0]]
A[np.array([True, False, True])]
np.stack([x, x**2], axis=1) + np.concatenate([A, x[None]])[:, :2]
np.hstack([x, A[0]]) + np.vstack([A, x]).sum() + np.append(x, x**2) + np.column_stack([x, x]).ravel()
A.T.reshape(2, -1) + A.flatten()[:6] + np.reshape(A, (2, 6), order="F")
np.swapaxes(A, 0, 1) + np.moveaxis(A.reshape(3, 4, 1), 0, -1)[:, 0] + np.squeeze(np.expand_dims(A, 1)).T
np.roll(A, 1) + np.roll(A, -2, axis=1) + np.flipud(A) * np.fliplr(A) + np.rot90(A, 2)
np.repeat(x, 2) + np.tile(x, 2) + np.repeat(A, 2, axis=1)
np.pad(A, ((1, 0), (2, 1)), "constant")
np.split(x, 2)[1] * np.array_split(x, [1, 3])[1] + np.hsplit(A, 2)[0]
np.atleast_2d(x) + np.atleast_1d(x[0]) + np.broadcast_to(x[None], (3, 4)) + np.ones_like(A)
sum(row * i for i, row in enumerate(A)) / len(A) / A.shape[1] / A.size / np.ndim(A)
special.expit(x) + special.erf(x) * special.erfc(x) + special.gammaln(x**2 + 1) + special.gamma(x**2 + 1)
special.psi(x**2 + 1) + special.logit(0.5 + x / 9) + special.betaln(x**2 + 1, 2.0)
"""

OTHERS = """
+x + x // 0.7 + divmod(x, 0.7)[1] + np.fmod(x, -0.7) + np.trunc(x) + np.round(x, 1) + np.cbrt(x) + np.rint(x)
np.copysign(x, A) + np.heaviside(x, 0.5) * x + np.float_power(x, 2) + np.ceil(x)
special.xlogy(x, A**2) + special.log_expit(x) + special.ndtr(x)
np.where((A > 0) & ~(x < 0) | (A < -1), A, x) + np.select([A > 1, A > 0], [x, A**2], 3.0)
np.where(np.logical_xor(A > 0, x > 0), A, 0) + ((A > 0) + (x > 0)) * A + (x > 0).astype(float) * x
np.where(np.any(A > 1, axis=0) & np.all(np.isfinite(A)), x, x**2) * np.count_nonzero(A > 0)
np.nansum(np.log(A), axis=0) + np.nanmean(np.sqrt(A)) + np.nan_to_num(np.sqrt(A))
np.sum(A, where=A > 0) + np.ptp(A, axis=0) + np.clip(A, None, x) + A.clip(min=0)
np.average(A, axis=1, weights=x**2) + np.average(x) + np.cov(A)
np.cumprod(A, axis=1) + x.cumprod() + np.multiply.accumulate(A)
np.add.reduce(A) + np.maximum.reduce(A, axis=None) + np.subtract.outer(x, x) + np.logaddexp.reduce(x)
np.diff(x, prepend=0) + np.gradient(x, 0.5) + np.gradient(A)[0] + np.trapezoid(A, x)[:, None]
np.trapezoid(A, A**2, axis=0) + np.trapezoid(x, dx=0.1) + np.polyval(x, A) + np.polyval([1, 2], x)
np.linspace(x[0], x[1], 5) + np.linspace(0, x[2], 5, endpoint=False)
np.interp(A, np.cumsum(x**2) - 1.5, x) + np.interp(x, [-1, 0, 1], [3, 1, 2])
np.convolve(A.ravel(), x, "same") + np.convolve(x, A.ravel())[:12] + np.correlate(x, A.ravel(), "same")
np.correlate(A.ravel(), x) + np.convolve(x, A.ravel(), "valid")
np.einsum("ii", S) + np.einsum("ii->i", S) + np.einsum("ji", S)
np.einsum("ij,j", A, x[:1], optimize=True)[0]
np.einsum("bij,bjk->bki", A.reshape(3, 2, 2), A.reshape(3, 2, 2)) + np.einsum("iji->j", S.reshape(2, 4, 2))[0]
np.corrcoef(x, x**2) + np.cov(x, A[0]) + np.cov(A[:, :2], rowvar=False) + special.loggamma(x[:2] ** 2)
np.insert(A, 1, x, axis=0) + np.insert(x[:3], 2, x[0]) + A.flat[5]
np.apply_along_axis(lambda v: np.outer(v, v), 0, A) + np.apply_along_axis(np.sum, 1, S)
np.vdot(A, A) + np.vecdot(A, x) + np.linalg.multi_dot([A, S, x]) + A.mT.T.dot(x)
np.linalg.norm(x, 1) + np.linalg.norm(x, np.inf) + np.linalg.norm(A, 1) + np.linalg.norm(A, np.inf)
np.linalg.matrix_power(S, 3) + np.linalg.matrix_power(S, -2) + np.linalg.matrix_power(S, 0)
np.linalg.solve(np.stack([S, S.T]), x) + np.linalg.inv(np.stack([S, S.T]))[:, 0]
np.take(A, [1, 5]) + A.take([0, 0], axis=1) + np.take_along_axis(A, np.array([[0], [3], [1]]), 1)
A[np.arange(3), np.argmax(A, axis=1)] + x[x.argmin()]
np.flip(A) + np.delete(S, 1, 0) + np.diagonal(S) + np.resize(x, (3, 4)) + np.diagflat(x)[1:]
np.pad(x, 2, "reflect") + np.pad(x, (1, 3), constant_values=x[0]) + np.pad(x, 2, mode="edge")
np.block([[S, x[:, None]], [x, 1.0]]) + np.dstack([x, x]).sum() + np.concatenate([x, [x[0]]])
np.meshgrid(x, x[:3])[1] * np.broadcast_arrays(x, A)[0] + np.unstack(A)[1] + np.full_like(A, x[0])
np.array([[x[0], 1], [2, x[1] ** 2]], like=x) @ x[:2] + np.dot([x[0], x[1]], x[2:]) + x[:1].item()
"""

# The shapes of their results, or their order, depend on values; `compile` refuses them.
UNCOMPILABLE = """
A[A > 0].sum() + x[np.where(x > 0)].sum() + A[np.nonzero(A < 0)].prod()
np.sort(A) + np.sort(A, axis=0) + x[np.argsort(x)] + np.median(A) + np.median(A, axis=0)
np.percentile(A, [10, 50], axis=1) + np.quantile(x, 0.3)
np.bincount((x > 0).astype(int), weights=x)
max(x) * min(x[0], x[1]) + sorted(x)[1] + (x[0] if x[1] > 0 else x[2])
"""

SHARED, OTHERS, UNCOMPILABLE = (text.strip().splitlines() for text in (SHARED, OTHERS, UNCOMPILABLE))


def function_of(text, np=numpy, special=scipy.special):
    """The program as a function of one flat vector."""
    program = eval(f"lambda x, A, S: {text}", {"np": np, "special": special})
    return lambda v: program(v[:4], v[4:16].reshape(3, 4), v[16:].reshape(4, 4) + 4 * numpy.eye(4))


def slope_along(function, x, direction, step=1e-5):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)
