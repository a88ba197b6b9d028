"""SciPy's own special functions on traced values. `tests/chain` holds their rules to mpmath."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import revdiff
from tests.tracing.test_factorisations import differences

X = np.linspace(0.1, 0.9, 21)
ALONE = "erfcx erfinv erfcinv ndtr ndtri log_ndtr rgamma j0 j1 y0 y1 i0 i1 k0 k1"
SECOND = "jv yv iv kv yn kn gammainc gammaincc beta betaln xlog1py stdtr"
CALLS = [
    *(f"special.{name}(x)" for name in ALONE.split()),
    *(f"special.{name}(2, x)" for name in SECOND.split()),
    *("special.betainc(2, 3, x)", "special.betaincc(2, 3, x)", "special.voigt_profile(x, 2 * x, x * x)"),
    *("special.lambertw(x).real", "lib.polygamma(2, x)", "lib.multigammaln(x + 2, 3)"),
]


@pytest.mark.parametrize("call", CALLS)
def test_values_and_slopes(call):
    ours, theirs = (
        eval(f"lambda x: {call}", {"special": special, "lib": x}) for x in (revdiff.math, special)
    )
    for values, slopes in (revdiff.jvp(ours)(X, np.ones(len(X))), revdiff.compile(ours).map(X)):
        assert_allclose(values, theirs(X), 1e-13, 1e-15)
        assert_allclose(slopes, differences(theirs, X, 1.0, 1e-4), 1e-8, 1e-10)


def test_orders():
    assert revdiff.compile(lambda x: special.yn(1.5, x))(2.0) == pytest.approx(special.y1(2.0))
    assert revdiff.evaluate("f(x=2): polygamma(1, x)").grad["x"] == pytest.approx(special.polygamma(2, 2))
    with pytest.raises(revdiff.Error, match="whole number"):
        revdiff.evaluate("f(x=2): polygamma(x, x)")
    with pytest.raises(revdiff.TracingError, match="principal branch"):
        revdiff.grad(lambda x: special.lambertw(x, -1).real)(-0.2)
