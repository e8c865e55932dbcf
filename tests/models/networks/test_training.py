"""The training loop, and the NumPy twin of what it trains."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from runout.data.parallel import limit_threads, parallel_map
from runout.models.networks import CELLS, Autoencoder, NetworkEnsemble, Sequences, SequenceScaler
from runout.models.networks._modules import AutoencoderModule, RecurrentModule, RecurrentNetModule
from runout.models.networks._muon import Muon
from runout.models.networks.training import (
    Dropout,
    Schedule,
    class_weights,
    cross_entropy,
    squared_error,
    train,
)

pytestmark = pytest.mark.xdist_group("networks")
X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
ROWS, NONE = np.arange(60), np.zeros(0, np.int64)
BRIEF = Schedule(epochs=6, batch=20, rate=0.1, decay=0)


def trained(target, loss=squared_error, rows=ROWS, held=NONE, schedule=BRIEF, seed=0, **more):
    def build():
        return nn.Sequential(Dropout(0.2), nn.Linear(3, 1))

    def batch(part, _):
        return X[part], target[part]

    return train(build, batch, loss, rows, held, schedule, seed, **more)


def test_a_seed_gives_one_network_whatever_trains_beside_it():
    state = torch.get_rng_state()
    alone = [trained(X[:, :1], seed=seed).arrays["1.weight"] for seed in range(4)]
    with limit_threads(4):
        together = parallel_map(
            lambda seed: trained(X[:, :1], seed=seed).arrays["1.weight"], range(4)
        )
    np.testing.assert_array_equal(alone, together)
    assert not np.array_equal(alone[0], alone[1])
    assert torch.equal(state, torch.get_rng_state())


def test_training_stops_early_and_keeps_its_best_epoch():
    target = np.where(ROWS[:, None] < 40, 5, -5).astype(np.float32)  # learning harms the held rows
    run = trained(target, rows=ROWS[:40], held=ROWS[40:], schedule=replace(BRIEF, patience=2))
    assert len(run.held_losses) == 3
    loss = ((run.network(torch.tensor(X[40:])).detach().numpy() + 5) ** 2).mean()
    assert loss == pytest.approx(min(run.held_losses), rel=1e-5)


def test_class_weights_move_the_intercept_to_even_odds():
    codes, long = (ROWS % 10 == 0) * 1, replace(BRIEF, epochs=25, batch=60, rate=0.3)
    plain = trained(codes, cross_entropy, schedule=long).arrays["1.bias"]
    even = trained(codes, cross_entropy, schedule=long, weights=class_weights(codes))
    assert plain < -1.5
    assert abs(even.arrays["1.bias"]) < 0.7


def test_gradients_are_clipped():
    network = trained(1e6 * X[:, :1], schedule=replace(BRIEF, clip=0.5)).network
    last = torch.cat([parameter.grad.ravel() for parameter in network.parameters()])
    assert float(last.norm()) == pytest.approx(0.5)


def untrained(cell):
    """A random module, the same as arrays, and ragged examples with gaps."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(7, 12, 2))
    values[rng.random(values.shape) < 0.1] = np.nan
    sequences = Sequences.padded(values, np.array([12, 1, 5, 9, 12, 0, 9]), rng.normal(size=(7, 3)))
    torch.manual_seed(0)
    module = RecurrentNetModule(RecurrentModule(cell, 3, 6, 9), 3, 2, 0.5).double().eval()
    network = NetworkEnsemble(
        SequenceScaler.learn(sequences), (module.fitted(),), np.zeros(2), np.ones(2)
    )
    return module, network, sequences


@pytest.mark.parametrize("cell", CELLS)
def test_numpy_scores_as_pytorch_does_and_each_example_by_itself(cell):
    module, network, sequences = untrained(cell)
    expected = module(*map(torch.tensor, network.inlet.arrays(sequences))).detach()
    np.testing.assert_allclose(network.output(sequences), expected, atol=1e-7)
    alone = [network.output(sequences.only([row]))[0] for row in range(7)]
    np.testing.assert_allclose(network.output(sequences), alone, atol=1e-12)


@pytest.mark.parametrize("cell", CELLS)
def test_reasons_add_up_and_near_the_mean_are_pytorchs_gradients(cell):
    module, network, sequences = untrained(cell)
    parts = network.contributions(sequences)
    total = network.base + parts.readings.sum(axis=(1, 2)) + parts.static.sum(axis=1) + parts.length
    np.testing.assert_allclose(total, network.output(sequences), atol=1e-7)
    assert not parts.readings[2, 5:].any()

    inlet = network.inlet
    near = replace(
        sequences,
        values=inlet.readings.mean + 1e-3 * sequences.values,
        static=inlet.static.mean + 1e-3 * sequences.static,
    )
    x, lengths, static = map(torch.tensor, inlet.arrays(near))
    module(x.requires_grad_(), lengths, static)[:, 1].sum().backward()
    expected = (x * x.grad).detach().numpy()[:, :, :-1].swapaxes(0, 1)
    found = network.contributions(near).readings[..., 1]
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("cell", CELLS)
def test_numpy_reconstructs_as_pytorch_does(cell):
    x, module = X.reshape(5, 12, 3), AutoencoderModule(cell, 3, 6, 2, 12)
    expected = x - module(torch.tensor(x.swapaxes(0, 1))).detach().numpy()
    np.testing.assert_allclose(Autoencoder(*module.fitted_fields()).errors(x), expected, atol=1e-5)


def test_muon_steps_along_the_gradients_singular_vectors_with_like_lengths():
    left, _, right = np.linalg.svd(X.T[:, :18], full_matrices=False)
    kernel = nn.Parameter(torch.zeros(3, 2, 3, 3).to(memory_format=torch.channels_last))
    kernel.grad = torch.tensor(left * np.float32([20, 5, 1]) @ right).view(kernel.shape)
    Muon([kernel], decay=0).step(1.0)
    step = -left.T @ kernel.detach().flatten(1).numpy() @ right.T
    np.testing.assert_allclose(step, np.diag(step.diagonal()), atol=1e-3)
    np.testing.assert_allclose(step.diagonal(), 1, atol=0.35)
