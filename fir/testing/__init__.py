"""Checks that a rule or a pass keeps a graph's meaning, and the hypothesis strategies behind them."""

from fir.testing.checks import CheckError, RarelyFiresError, UnsoundError, check_pass, check_rule
from fir.testing.discovery import foreign_operators, generator_in, lowers_tensorflow, rules_in
from fir.testing.feeds import Case
from fir.testing.judge import Fault
from fir.testing.search import Tally
from fir.testing.strategies import OPERATORS, arrays, cases, cases_matching, graphs

__all__ = [
    "OPERATORS", "Case", "CheckError", "Fault", "RarelyFiresError", "Tally", "UnsoundError", "arrays", "cases",
    "cases_matching", "check_pass", "check_rule", "foreign_operators", "generator_in", "graphs", "lowers_tensorflow",
    "rules_in",
]  # fmt: skip
