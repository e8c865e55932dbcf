"""Posteriors, explanations, checks and repairs against enumeration and published values."""

from itertools import permutations

import numpy as np
import pytest
from enumeration import given, joint, marginals, public, random_variables

from runout import InputError, bayes
from runout.bayes import BayesianNetwork, DiagnosticModel
from runout.bayes._loopy import loopy_beliefs

pytestmark = pytest.mark.xdist_group("bayes")
YES_NO = ("yes", "no")


def random_case(network, rng, share=0.4):
    return np.where(rng.random(len(network)) < share, rng.integers(0, network.sizes), -1)


def evidence_of(network, codes):
    return {network.names[v]: network.states[v][c] for v, c in enumerate(codes) if c >= 0}


@pytest.mark.parametrize("one_tape", [True, False])
def test_a_batch_of_posteriors_equals_brute_force(one_tape, monkeypatch):
    monkeypatch.setattr("runout.bayes._inference._CELLS_PER_PLAN", 10**6 * one_tape)
    rng, impossible = np.random.default_rng(0), 0
    for _ in range(12):
        network = BayesianNetwork.of(random_variables(rng, 6))
        cases = np.array([random_case(network, rng, share) for share in np.linspace(0, 1, 8)])
        beliefs = bayes.infer(network, network.allowed(cases))
        for row, product in enumerate(given(joint(network), codes) for codes in cases):
            assert beliefs.impossible[row] == (product.sum() == 0)
            assert np.exp(beliefs.log_evidence[row]) == pytest.approx(product.sum())
            if product.sum():
                np.testing.assert_allclose(beliefs.values[row], marginals(product), atol=1e-12)
        impossible += beliefs.impossible.sum()
    assert impossible


def test_the_explanation_and_an_intervention_equal_brute_force():
    rng = np.random.default_rng(1)
    for _ in range(12):
        network = BayesianNetwork.of(random_variables(rng, 6, zeros=0))
        codes = random_case(network, rng) * (np.arange(6) != 3) - (np.arange(6) == 3)
        product, evidence = given(joint(network), codes), evidence_of(network, codes)
        states, probability = bayes.most_probable_explanation(network, evidence)
        assert product[tuple(network.codes(states | evidence))] == product.max()
        assert probability == pytest.approx(product.max() / product.sum())
        codes[3] = 1
        done = bayes.posteriors(network, evidence, do={"v3": "s1"})
        flat = [share for own in done.values() for share in own.values()]
        np.testing.assert_allclose(flat, marginals(given(joint(network, [3]), codes)), atol=1e-12)


# asia as published; the others from pgmpy 1.1.2's VariableElimination.query.
@pytest.mark.parametrize(
    ("name", "evidence", "expected"),
    [
        ("asia", {"xray": "yes", "smoke": "yes"}, {"lung": 0.645991, "tub": 0.067183}),
        (
            "alarm",
            {"BP": "LOW", "HRBP": "HIGH", "SAO2": "LOW"},
            {"HYPOVOLEMIA": 0.2692969, "INTUBATION": 0.9063005},
        ),
        (
            "hepar2",
            dict.fromkeys(("jaundice", "fatigue", "alcoholism"), "present"),
            {"Cirrhosis": 0.1199177, "PBC": 0.4709841},
        ),
    ],
)
def test_published_networks(name, evidence, expected):
    found = bayes.posteriors(bayes.read_network(public(f"bayes-nets/{name}.bif")), evidence)
    firsts = {variable: next(iter(found[variable].values())) for variable in expected}
    assert firsts == pytest.approx(expected, abs=1e-6)


def test_hundreds_of_rare_findings_do_not_underflow():
    signs = {f"s{k}": (YES_NO, ["c"], [[0.01, 0.99], [0.0101, 0.9899]]) for k in range(300)}
    network = BayesianNetwork.of({"c": (YES_NO, [], [0.5, 0.5]), **signs})
    found = bayes.posteriors(network, dict.fromkeys(signs, "yes"))
    assert found["c"]["yes"] == pytest.approx(1 / (1 + 1.01**300))


def test_loopy_propagation_is_exact_on_a_tree_and_sees_the_impossible():
    rng = np.random.default_rng(2)
    parents = {"a": [], "b": [], "c": ["a", "b"], "d": ["c"], "e": ["c"]}
    tables = {name: rng.dirichlet([1, 1], [2] * len(own)) for name, own in parents.items()}
    network = BayesianNetwork.of(
        {n: (YES_NO, parents[n], t) for n, t in (tables | {"e": np.eye(2)}).items()}
    )
    cases = np.array([[-1, 0, -1, 1, -1], [-1, -1, 0, -1, 1]])
    beliefs = loopy_beliefs(network, network.allowed(cases))
    np.testing.assert_allclose(beliefs[0], marginals(given(joint(network), cases[0])), atol=1e-6)
    assert np.isnan(beliefs[1]).all()


def test_only_the_findings_that_clash_are_named():
    copy = (YES_NO, ["a"], np.eye(2))
    network = BayesianNetwork.of(
        {"a": (YES_NO, [], [0.5, 0.5]), "b": copy, "c": copy, "d": (YES_NO, [], [0.5, 0.5])}
    )
    with pytest.raises(InputError, match="impossible: 'b=yes', 'c=no' cannot occur together"):
        bayes.posteriors(network, {"b": "yes", "c": "no", "d": "no"})


def test_a_check_is_worth_its_mutual_information():
    network = BayesianNetwork.of(random_variables(np.random.default_rng(3), 4, density=1, zeros=0))
    checks = DiagnosticModel(network, causes=(0,), check_costs={"v1": 1000, "v2": 1}).next_checks(
        {"v3": "s0"}
    )
    assert [check.variable for check in checks] == ["v2", "v1"]
    pair = joint(network)[..., 0].sum(axis=1)
    pair /= pair.sum()
    bits = (pair * np.log2(pair / np.outer(pair.sum(axis=1), pair.sum(axis=0)))).sum()
    assert checks[0].bits == pytest.approx(bits)


def test_the_repair_order_is_the_best_of_all_permutations():
    rng, names = np.random.default_rng(4), list("abcd")
    for _ in range(8):
        causes = {
            n: (YES_NO, [], [p, 1 - p])
            for n, p in zip(names, rng.uniform(0.02, 0.4, 4), strict=True)
        }
        stops = rng.uniform(0, 0.4, [2] * 4)
        network = BayesianNetwork.of(
            causes | {"stop": (YES_NO, names, np.stack([stops, 1 - stops], -1))}
        )
        repair, look = rng.uniform(10, 100, 4), rng.uniform(5, 80, 4)
        costs = (
            dict(zip(names, look, strict=True)),
            {f"{n}=yes": x for n, x in zip(names, repair, strict=True)},
        )
        found = bayes.repair_order(DiagnosticModel(network, (), (), True, *costs), {"stop": "yes"})
        chances, broken = (
            joint(network)[..., 0].ravel()[:-1],
            np.indices([2] * 4).reshape(4, -1)[:, :-1] == 0,
        )
        chances /= chances.sum()

        def cost(order, chances=chances, broken=broken, repair=repair, look=look):
            reached = [chances @ broken[list(order[k:])].any(axis=0) for k in range(4)]
            steps = zip(order, reached, strict=True)
            return sum(
                min(r * repair[k], r * look[k] + chances @ broken[k] * repair[k]) for k, r in steps
            )

        assert found.expected_cost == pytest.approx(min(map(cost, permutations(range(4)))))
        assert cost([names.index(step.fault[0]) for step in found.steps]) == pytest.approx(
            found.expected_cost
        )


def test_single_faults_go_by_probability_for_cost_however_many():
    rng, states = np.random.default_rng(5), [f"f{k}" for k in range(20)]
    shares, costs = rng.dirichlet(np.ones(20)), rng.uniform(1, 9, 20)
    network = BayesianNetwork.of({"fault": (states, [], shares)})
    found = bayes.repair_order(
        DiagnosticModel(network, repair_costs=dict(zip(network.labels, costs, strict=True)))
    )
    order = np.argsort(-shares / costs)
    assert [step.fault for step in found.steps] == [network.labels[k] for k in order]
    assert found.expected_cost == pytest.approx(shares[order] @ costs[order].cumsum())
