"""Equations beside closed forms of the same functions, whose derivatives the plain rules give."""

from functools import cache

import numpy as np

import revdiff


@cache
def _result(formula, hessian):
    return revdiff.evaluate(formula, hessian=hessian)


def numbers(result):
    parts = [result.value, *result.grad.values(), *[result.hessian] * (result.hessian is not None)]
    return np.concatenate([np.ravel(part) for part in parts])


def check(header, equation, closed_form, hessian=False, floor=0.0):
    """Each number is right to 8 digits. `floor` is for those that are 0 only because terms cancel."""
    found, expected = (numbers(_result(f"f({header}): {body}", hessian)) for body in (equation, closed_form))
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=floor)
