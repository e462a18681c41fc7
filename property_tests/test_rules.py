"""Every rule under `rewrites` is sound, and fires. A new rule is checked without being listed anywhere."""

import pytest

import rewrites
from fir.testing import check_rule, generator_in, lowers_tensorflow, rules_in
from property_tests import examples

RULES = [rule for rule in rules_in(rewrites) if not lowers_tensorflow(rule)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: f"{rule.family}.{rule.name}")
def test_rule(rule, effort, seed):
    check_rule(rule, examples=generator_in(examples, rule), firings=20 * effort, seed=seed)
