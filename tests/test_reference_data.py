"""Real formulas from elsewhere. These need --reference-data."""

import re

import numpy as np
import pytest

import revdiff
from tests import oracles, reference
from tests.engines import MAIN, assert_matches


@pytest.mark.parametrize("engine", MAIN)
def test_feynman_formulas_agree_with_mpmath(reference_data, engine):
    equations, generator = reference.feynman(reference_data), np.random.default_rng(0)
    assert len(equations) == 100
    for equation in equations:
        point, exact = equation.sample(generator), oracles.function_of(equation.ranges, equation.body)
        value, partials, _ = engine.at_point(equation.text_at(point))
        assert_matches(value, oracles.derivative(exact, point), label=equation.name)
        assert_matches(
            partials, [oracles.derivative(exact, point, i) for i in range(len(point))], label=equation.name
        )


def test_exprtk_plain_arithmetic(reference_data):
    lines = (reference_data / "exprtk" / "exprtk_functional_test.txt").read_text().splitlines()
    header = ", ".join("=".join(re.match(r"equal\(\((\w) := ([\d.]+)", line).groups()) for line in lines[:4])
    plain = re.compile(r"equal\(\((-?[\d.]+)\),([-+*/^(). \dxyzw]+)\)")
    matches = [match for line in lines if (match := plain.fullmatch(line.strip()))]
    refused = []
    for expected, body in (match.groups() for match in matches):
        try:
            value = revdiff.evaluate(f"f({header}): {body}").value
        except revdiff.FormulaError as error:
            refused.append(error.message)
        else:
            assert value == pytest.approx(float(expected), rel=1e-9, abs=1e-9), body
    assert len(matches) > 6500
    assert refused == []
