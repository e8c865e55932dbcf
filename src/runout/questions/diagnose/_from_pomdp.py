"""Solving a POMDP that was given."""

from dataclasses import replace

import numpy as np

from runout import bayes
from runout.bayes import Pomdp, PomdpPolicy
from runout.data.content import Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.errors import InputError, listed
from runout.data.formatting import counted, number, percent
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.diagnose._scorers import BeliefModel
from runout.questions.diagnose.spec import DiagnoseSpec, amounts
from runout.store.files import plain
from runout.validation.resampling import Estimate

_MOST_STEPS, _WORK = 3000, 1.5e9  # of the simulation, and its multiplications
_NEGLIGIBLE = 1e-3


def from_pomdp(spec: DiagnoseSpec, given: Pomdp, name: str) -> Result:
    pomdp = replace(given, discount=spec.discount or given.discount, start=_belief(spec, given))
    try:
        policy = bayes.solve_pomdp(pomdp, seed=spec.seed)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    sign, word = (-1, "cost") if pomdp.in_costs else (1, "reward")
    value, action = float(policy.value(pomdp.start)), pomdp.actions[int(policy.action(pomdp.start))]
    blind = dict(zip(pomdp.actions, sign * pomdp.blind_values() @ pomdp.start, strict=True))
    plainest = max(blind, key=lambda name: sign * blind[name])
    bound = sign * float((pomdp.sighted_values() @ pomdp.start).max())
    simulated, shares = _simulated(pomdp, policy, sign, spec.seed)
    interval = f"{number(simulated.low, 4)} to {number(simulated.high, 4)}"
    rows = [
        ("This policy, as solved", number(sign * value, 5)),
        (
            "This policy, simulated",
            f"{number(simulated.value, 5)} ({interval})",
        ),
        *((f"Always '{one}'", number(own, 5)) for one, own in blind.items()),
        ("If the state could be seen", number(bound, 5)),
    ]
    caption = (
        f"At a discount of {pomdp.discount:g}. The solved figure is a bound that the best policy "
        "reaches or beats; the simulated one has its 95% interval."
    )
    values = ReportTable(
        f"Expected discounted {word}", caption, ["Policy", word.capitalize()], rows, [0]
    )
    used = Series("", list(pomdp.actions), 100 * shares, "hbars", "model")
    usage = Chart("What it does", "In the simulated runs.", "Share of the steps (%)", "", [used])
    size = [
        counted(len(own), noun)
        for own, noun in (
            (pomdp.states, "state"),
            (pomdp.actions, "action"),
            (pomdp.observations, "observation"),
        )
    ]
    page = Page(
        title=f"Policy: {name}",
        answer=f"From the present belief, the policy's expected {word} is {number(sign * value, 4)}"
        f", against {number(blind[plainest], 4)} for always choosing '{plainest}'.",
        action=f"Choose '{action}'.",
        figures=[
            KeyFigure(f"Expected {word}", number(sign * value, 4), f"discount {pomdp.discount:g}"),
            KeyFigure(
                "Simulated",
                number(simulated.value, 4),
                interval,
            ),
            KeyFigure("Model", size[0], ", ".join(size[1:])),
        ],
        sections=[
            Section(
                "The policy",
                [
                    _picture(pomdp, policy, sign, word, spec.seed),
                    usage,
                    _when_sure(pomdp, policy, sign, word),
                ],
            ),
            Section("Against the baselines", [values]),
        ],
        command=spec.command(),
    )
    belief = dict(zip(pomdp.states, pomdp.start, strict=True))
    summary = {"value": sign * value, "values": word, "discount": pomdp.discount, "belief": belief}
    return Result(
        spec,
        page,
        metrics=plain({"value": sign * value, "simulated_value": simulated}),
        baselines=plain({f"always {one}": {"value": own} for one, own in blind.items()}),
        decision={"action": action},
        summary=plain(summary | {"value_if_seen": bound, "vectors": len(policy.actions)}),
        model=Model(
            spec.question, BeliefModel(pomdp.states, pomdp.actions, policy, pomdp.in_costs)
        ),
    )


def _belief(spec: DiagnoseSpec, pomdp: Pomdp) -> np.ndarray:
    if not (given := amounts(spec.belief)):
        return pomdp.start
    if unknown := [state for state in given if state not in pomdp.states]:
        raise InputError(f"There is no state {listed(unknown)}. There are {listed(pomdp.states)}.")
    belief = np.array([given.get(state, 0.0) for state in pomdp.states])
    if len(given) == len(belief) - 1:  # the one state that is not named has the rest
        belief[[state not in given for state in pomdp.states]] = max(1 - belief.sum(), 0)
    if abs(belief.sum() - 1) > 0.011:
        raise InputError(f"--belief adds up to {belief.sum():g}. Give shares that add up to 1.")
    return belief / belief.sum()


def _simulated(
    pomdp: Pomdp, policy: PomdpPolicy, sign: int, seed: int
) -> tuple[Estimate, np.ndarray]:
    """Runs go on until the discount leaves little; the policy's own value stands for that rest."""
    steps = int(min(np.log(_NEGLIGIBLE) / np.log(max(pomdp.discount, 0.01)) + 1, _MOST_STEPS))
    per_run = steps * len(pomdp.states) * (len(pomdp.states) + len(policy.actions) + 200)
    runs = int(np.clip(_WORK / per_run, 40, 4000))
    latest: list[np.ndarray] = []

    def choose(beliefs: np.ndarray) -> np.ndarray:
        latest[:] = [beliefs]
        return policy.action(beliefs)

    _, actions, rewards = pomdp.simulate(choose, runs, steps, seed)
    rewards[-1] = policy.value(latest[0])
    totals = sign * pomdp.discount ** np.arange(steps) @ rewards
    shares = np.bincount(actions.ravel(), minlength=len(pomdp.actions)) / actions.size
    return mean_of(totals), shares


def mean_of(runs: np.ndarray) -> Estimate:
    """The mean of independent runs, with its 95% interval."""
    mean, margin = float(runs.mean()), float(1.96 * runs.std(ddof=1) / np.sqrt(len(runs)))
    return Estimate(mean, mean - margin, mean + margin)


def _picture(pomdp: Pomdp, policy: PomdpPolicy, sign: int, word: str, seed: int) -> Chart:
    if len(pomdp.states) == 2:
        x = np.linspace(0, 1, 201)
        beliefs, label = np.column_stack([1 - x, x]), f"Probability of '{pomdp.states[1]}'"
    else:
        met = []

        def choose(beliefs: np.ndarray) -> np.ndarray:
            met.append(beliefs)
            return policy.action(beliefs)

        pomdp.simulate(choose, 10, 150, seed)
        beliefs, label = np.unique(np.vstack(met), axis=0), "Uncertainty about the state (bits)"
        x = -(beliefs * np.log2(np.maximum(beliefs, 1e-300))).sum(axis=1)
    actions, y = policy.action(beliefs), sign * policy.value(beliefs)
    series = [
        Series(name, x[actions == k], y[actions == k], "points")
        for k, name in enumerate(pomdp.actions)
    ]
    caption = "Each point is a belief, coloured by the action that the policy takes there."
    return Chart("The policy", caption, label, f"Expected {word}", series)


def _when_sure(pomdp: Pomdp, policy: PomdpPolicy, sign: int, word: str) -> ReportTable:
    sure = np.eye(len(pomdp.states))
    parts = zip(
        pomdp.states, pomdp.start, policy.action(sure), sign * policy.value(sure), strict=True
    )
    rows = [
        (state, percent(now), pomdp.actions[action], value) for state, now, action, value in parts
    ]
    header = ["State", "Believed now", "Action", f"Expected {word}"]
    return ReportTable(
        "If the state were known now", "What the policy would do, sure of each state.", header, rows
    )
