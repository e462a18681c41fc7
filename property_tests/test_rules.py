"""Every rule under `rewrites` is sound, and fires. A new rule is checked without being listed anywhere."""

import pytest

import rewrites
from fir.testing import check_rule, foreign_operators, generator_in, rules_in
from property_tests import examples

RULES = [rule for rule in rules_in(rewrites) if not foreign_operators(rule)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: f"{rule.family}.{rule.name}")
def test_rule(rule, effort, seed):
    check_rule(rule, examples=generator_in(examples, rule), firings=20 * effort, seed=seed)
