"""Hypothesis profiles: seeded and quick by default, and `pytest --hypothesis-profile long` for a fresh, deep search."""

import random

import pytest
from hypothesis import HealthCheck, settings

_QUICK = 50
_ALWAYS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=_QUICK, derandomize=True, **_ALWAYS)
settings.register_profile("long", max_examples=20 * _QUICK, derandomize=False, print_blob=True, **_ALWAYS)


def pytest_configure(config):
    settings.load_profile(config.getoption("--hypothesis-profile") or "quick")


@pytest.fixture
def effort():
    """How many times more examples than the quick profile this one asks for."""
    return max(1, settings().max_examples // _QUICK)


@pytest.fixture
def seed():
    """For `check_rule` and `check_pass`, which run hypothesis themselves."""
    chosen = 0 if settings().derandomize else random.SystemRandom().randrange(1 << 20)
    print(f"seed {chosen}")
    return chosen
