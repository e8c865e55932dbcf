"""Influence diagrams against enumeration and a textbook."""

from itertools import product

import numpy as np
import pytest
from enumeration import joint, random_variables

from runout import InputError, bayes
from runout.bayes._toml import parse_toml

pytestmark = pytest.mark.xdist_group("bayes")
# Raiffa's oil wildcatter, in thousands: 20 without the test, 22.5 with it at a price of 10.
WILDCATTER = """
[chance.oil]
states = ["dry", "wet", "soaking"]
table = [0.5, 0.3, 0.2]
[tests.seismic]
given = ["oil"]
states = ["none", "open", "closed"]
table = [[0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [0.1, 0.4, 0.5]]
cost = 10
[decisions.drill]
options = ["yes", "no"]
[costs.loss]
given = ["drill", "oil"]
table = [[70, -50, -200], [0, 0, 0]]
"""


def test_the_oil_wildcatter():
    diagram = parse_toml(WILDCATTER)
    strategy = bayes.best_strategy(diagram)
    assert strategy.expected_cost == pytest.approx(-22.5)
    choices = {rule.when.get("seismic"): rule.choose for rule in strategy.rules}
    assert choices == {None: "yes", "none": "no", "open": "yes", "closed": "yes"}
    worths = {worth.name: worth.value for worth in bayes.values_of_information(diagram)}
    assert worths == pytest.approx({"seismic": 12.5, "oil": 35})
    assert bayes.fixed_choice_costs(diagram) == pytest.approx({"yes": -20, "no": 0})
    assert bayes.best_strategy(diagram, {"oil": "wet"}).expected_cost == pytest.approx(-50)
    with pytest.raises(InputError, match="follows from one"):
        bayes.best_strategy(diagram, {"seismic": "open"})


def test_policies_equal_the_best_of_all_policies():
    rng = np.random.default_rng(0)
    for _ in range(25):
        chance = random_variables(rng, 6)
        first, second = (f"v{k}" for k in sorted(rng.choice(6, 2, replace=False)))
        sizes = {name: len(own[0]) for name, own in chance.items()}
        decisions = {name: chance.pop(name)[:2] for name in (first, second)}
        decisions[first] = (decisions[first][0], decisions[first][1][:1])
        given = [rng.choice(list(sizes), count, replace=False).tolist() for count in (1, 2, 3)]
        costs = {
            f"c{k}": (own, rng.normal(0, 9, [sizes[n] for n in own])) for k, own in enumerate(given)
        }
        diagram = bayes.DiagramDefinition(chance, decisions, costs).diagram()
        network, (early, late), axes = diagram.network, diagram.decisions, list(range(6))
        grids = np.indices(network.sizes)
        total = sum(cost.table[tuple(grids[list(cost.parents)])] for cost in diagram.costs)
        weighted, shape, best = (
            joint(network, diagram.decisions) * total,
            network.tables[early].shape,
            np.inf,
        )
        # Every rule for the first decision; the last takes the best option in each situation.
        for rule in product(range(shape[-1]), repeat=int(np.prod(shape[:-1]))):
            follows = (
                np.reshape(rule, shape[:-1])[tuple(grids[list(network.parents[early])])]
                == grids[early]
            )
            by_situation = np.einsum(weighted * follows, axes, [*network.parents[late], late])
            best = min(best, by_situation.min(axis=-1).sum())
        strategy = bayes.best_strategy(diagram)
        assert strategy.expected_cost == pytest.approx(best)
        assert (joint(strategy.network) * total).sum() == pytest.approx(best)


def test_a_second_test_is_done_only_where_the_first_leaves_doubt():
    tests = "".join(
        f'[tests.{name}]\ngiven = ["worn"]\ncost = {cost}\ntable = {table}\n'
        for name, cost, table in (
            ("listen", 1, [[1, 0], [0.3, 0.7]]),
            ("open", 10, [[1, 0], [0, 1]]),
        )
    )
    rest = '[decisions.act]\noptions = ["run", "swap"]\n[costs.c]\ngiven = ["act", "worn"]\n'
    diagram = parse_toml(f"[causes]\nworn = 0.2\n{tests}{rest}table = [[500, 0], [100, 100]]")
    strategy = bayes.best_strategy(diagram)
    assert strategy.expected_cost == pytest.approx(1 + (0.2 + 0.8 * 0.3) * 10 + 0.2 * 100)
    opening = {r.when["listen"]: r.choose for r in strategy.rules if r.decision == "do open"}
    assert opening == {"yes": "yes", "no": "no"}
