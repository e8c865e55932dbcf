"""Orders the nodes of a graph round a ring or in layers, with linked nodes side by side."""

from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from runout.data.content import NetworkDiagram, NodeProbabilities, Slider
from runout.report._limits import Limits, cut_note
from runout.report._views import ChartView

_MOST_POSITIONS = 21
_MOST_STATES = 6  # in one box
_ARCS_PER_NODE = 1.5  # shown at the start; more make a tangle


def network_view(network: NetworkDiagram, limits: Limits) -> ChartView:
    """The graph, with a slider that goes from all arcs to the strongest alone."""
    count = min(len(network.nodes), limits.series if network.beliefs else limits.categories)
    arcs = [
        (int(start), int(end), round(float(np.clip(strength, 0, 1)), 4))
        for start, end, strength in network.arcs
        if start != end and max(start, end) < count and np.isfinite(strength)
    ]
    layers = _layers(count, arcs) if network.beliefs else []
    order = [node for layer in layers for node in layer] or _ring_order(count, arcs)
    strengths = np.array([strength for _, _, strength in arcs])
    cuts = np.unique(strengths)
    if len(cuts) > _MOST_POSITIONS:
        cuts = cuts[np.linspace(0, len(cuts) - 1, _MOST_POSITIONS).astype(int)]
    shown = [int((strengths >= cut).sum()) for cut in cuts]
    labels = [f"{cut:.2f} ({n} of {len(arcs)} shown)" for cut, n in zip(cuts, shown, strict=True)]
    start = min(sum(n > _ARCS_PER_NODE * count for n in shown), len(cuts) - 1)
    data: dict[str, Any] = {
        "type": "network",
        "nodes": [limits.clip(network.nodes[node]) for node in order],
        "arcs": [(order.index(start), order.index(end), strength) for start, end, strength in arcs],
        "cuts": cuts.tolist(),
        "labels": [labels],
    }
    if layers:
        data["layers"] = [len(layer) for layer in layers]
        data["boxes"] = [_box(network.beliefs[node], limits) for node in order]
        start = 0
    return ChartView(
        title=limits.clip(network.title),
        caption=limits.clip(network.caption),
        wide=True,
        notes=cut_note(count, len(network.nodes), "nodes"),
        data=data if count else None,
        dials=[Slider("Hide arcs weaker than", labels, start)] if len(cuts) > 1 else [],
    )


def _box(belief: NodeProbabilities, limits: Limits) -> dict[str, Any]:
    """The likeliest states, in their own order, and the rest as one."""
    shares = np.nan_to_num(np.asarray(belief.shares, dtype=float))
    room = _MOST_STATES - (len(shares) > _MOST_STATES)
    shown = np.sort(np.argsort(-shares, kind="stable")[:room])
    bars = [(limits.clip(belief.states[k]), round(float(shares[k]), 4)) for k in shown]
    if rest := len(shares) - len(shown):
        bars.append((f"{rest} others", round(float(shares.sum() - shares[shown].sum()), 4)))
    return {"bars": bars, "role": belief.role}


def _layers(count: int, arcs: list[tuple[int, int, float]]) -> list[list[int]]:
    """Every arc points downward, and each node moves towards the nodes that it is linked to."""
    parents = {node: [a for a, b, _ in arcs if b == node] for node in range(count)}
    children = {node: [b for a, b, _ in arcs if a == node] for node in range(count)}
    order, depth = list(TopologicalSorter(parents).static_order()), np.zeros(count, int)
    for node in order:
        depth[node] = depth[parents[node]].max(initial=-1) + 1
    for node in reversed(order):
        if len(children[node]) > len(parents[node]):
            depth[node] = depth[children[node]].min() - 1
    layers = [np.flatnonzero(depth == level).tolist() for level in np.unique(depth)]
    across = np.zeros(count)
    for sweep in range(9):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            if sweep:
                layer.sort(key=lambda node: across[parents[node] + children[node] or [node]].mean())
            across[layer] = np.arange(len(layer)) - (len(layer) - 1) / 2
    return layers


def _ring_order(count: int, arcs: list[tuple[int, int, float]]) -> list[int]:
    """Each node is followed by the one most strongly linked to those just placed."""
    links = np.zeros((count, count))
    for start, end, strength in arcs:
        links[start, end] += strength
        links[end, start] += strength
    order: list[int] = []
    pull = np.zeros(count)
    for _ in range(count):
        pull[order] = -np.inf
        order.append(int(pull.argmax()))
        pull = pull / 2 + links[order[-1]]
    return order
