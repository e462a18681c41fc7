"""Generators made of one good case and a table of ways to deviate from it.

Random draws seldom reach a graph that needs three things to coincide. A table names it, and every row is tried.
"""

from random import Random

from hypothesis import strategies as st

but = dict


def deviating(make, variants, misses, **usual):
    """The case that `make` gives with each row as its keywords, and a strategy for mixtures of rows.

    The rule should fire on the `variants`, and just not on the `misses`.
    """

    def mixture(seed):
        random = Random(seed)
        rows = random.sample(variants, random.randint(2, 4)) + random.sample(misses, random.random() < 0.25)
        return make(**usual | {name: value for row in rows for name, value in row.items()})

    return [st.binary(min_size=4, max_size=4).map(mixture), *(make(**usual | row) for row in ({}, *misses, *variants))]
