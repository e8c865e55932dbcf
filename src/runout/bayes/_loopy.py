"""Loopy belief propagation, for networks that are too dense for exact inference."""

import numpy as np

from runout.bayes._network import BayesianNetwork

_SWEEPS = 40
_DAMPED_AFTER = 8  # sweeps; by then, messages that still change usually oscillate
_SETTLED = 1e-5
_FLOOR = 1e-100  # keeps logs finite where a table holds zeros


def loopy_beliefs(network: BayesianNetwork, allowed: np.ndarray) -> np.ndarray:
    """Approximate posteriors; NaN for a case whose messages show it to be impossible."""
    families = [(*network.parents[i], i) for i in range(len(network))]
    logs = np.log(np.maximum(allowed, _FLOOR))
    totals = [logs[:, network.columns(i)].copy() for i in range(len(network))]
    sent = [[np.ones(totals[v].shape) for v in family] for family in families]
    possible, moving = np.ones(len(allowed), bool), np.ones(len(allowed), bool)
    for sweep in range(_SWEEPS):
        change = np.zeros(len(allowed))
        for own in network.order[:: -1 if sweep % 2 else 1]:
            family, messages = families[own], sent[own]
            heard = [_shares(totals[v] - np.log(m)) for v, m in zip(family, messages, strict=True)]
            for k, message in enumerate(_messages(network.tables[own], heard)):
                possible &= ~moving | ((message * heard[k]).sum(axis=1) > _FLOOR**0.7)
                message = np.maximum(message / message.sum(axis=1, keepdims=True), _FLOOR)
                if sweep >= _DAMPED_AFTER:
                    message = (message + messages[k]) / 2
                # A case that has settled stays put, so that its batch cannot change it.
                message = np.where(moving[:, None], message, messages[k])
                change = np.maximum(change, np.abs(message - messages[k]).max(axis=1))
                totals[family[k]] += np.log(message / messages[k])
                messages[k] = message
        if not (moving := moving & (change > _SETTLED)).any():
            break
    beliefs = np.hstack([_shares(total) for total in totals]).round(15)
    return np.where(possible[:, None], beliefs, np.nan)


def _messages(table: np.ndarray, heard: list[np.ndarray]) -> list[np.ndarray]:
    """For each axis, the table summed against the incoming messages of all other axes."""
    cases = len(heard[0])
    later = [np.ones((cases, 1))]
    for shares in heard[:0:-1]:
        later.append((shares[:, :, None] * later[-1][:, None]).reshape(cases, -1))
    rest, messages = np.broadcast_to(table.ravel(), (cases, table.size)), []
    for shares in heard:
        rest = rest.reshape(cases, shares.shape[1], -1)
        messages.append(np.einsum("csr,cr->cs", rest, later.pop()) + 1e-300)
        rest = np.einsum("csr,cs->cr", rest, shares)
    return messages


def _shares(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
