"""A fitted recurrent network as plain arrays: it scores and explains without PyTorch."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runout.data.parallel import slices
from runout.data.tags import saved
from runout.models._members import Scaler
from runout.models.networks._cells import RecurrentLayer, Tape, secant
from runout.models.networks._sequences import Sequences

_ROWS_AT_ONCE = 256  # keeps a step's gates in cache
_READINGS_AT_ONCE = 40_000
_FAR = 10  # times the range of nearly all of a variable's values


class Contributions(NamedTuple):
    """Contributions to each example's output. With the base, the three parts add up to it."""

    readings: np.ndarray  # examples x time x variables x outputs; zero past an example's end
    static: np.ndarray  # examples x inputs x outputs
    length: np.ndarray  # examples x outputs: of being longer or shorter than usual


def _scaler(x: np.ndarray) -> Scaler:
    """A scaler learned on clipped values, since one overload code would inflate the scale."""
    x = x.copy()
    for column in x.T:
        known = np.sort(column[~np.isnan(column)])
        if len(known):
            low, high = known[[len(known) // 50, -1 - len(known) // 50]]
            reach = _FAR * (float(high - low) or np.inf)
            column.clip(low - reach, high + reach, out=column)
    return Scaler.learn(x)


@saved("recurrent.input_scaler")
@dataclass(frozen=True)
class SequenceScaler:
    """Scales the inputs, and adds the time since the start as a share of the median length."""

    readings: Scaler
    static: Scaler
    usual_length: int

    @classmethod
    def learn(cls, sequences: Sequences) -> "SequenceScaler":
        usual_length = max(int(np.median(sequences.lengths)), 1)
        return cls(_scaler(sequences.readings), _scaler(sequences.beside), usual_length)

    def clocked(self, z: np.ndarray) -> np.ndarray:
        clock = (2 * np.arange(len(z)) / self.usual_length - 1).astype(z.dtype)
        return np.dstack([z, np.broadcast_to(clock[:, None], z.shape[:2])])

    def arrays(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Time x examples x (variables, clock); the lengths; the static inputs."""
        z, lengths = self.readings.apply(sequences.by_time()), sequences.lengths
        z[:, lengths == 0] = 0  # an example without readings counts as one missing reading
        return self.clocked(z), np.maximum(lengths, 1), self.static.apply(sequences.beside)


@saved("recurrent.network")
@dataclass(frozen=True)
class RecurrentNet:
    """The last state, the mean state and the static inputs feed a hidden layer and the output."""

    layer: RecurrentLayer
    hidden_weights: NDArray[np.float32]
    hidden_bias: NDArray[np.float32]
    output_weights: NDArray[np.float32]  # from the hidden layer, then from what that reads
    output_bias: NDArray[np.float32]

    def head(
        self, states: np.ndarray, lengths: np.ndarray, static: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The output, and the hidden layer before its activation."""
        states = np.broadcast_to(states, (len(states), len(lengths), self.layer.size))
        mean = np.einsum("tr,trs->rs", _mean_weights(len(states), lengths), states)
        joined = np.hstack([states[lengths - 1, np.arange(len(lengths))], mean, static])
        hidden = joined @ self.hidden_weights + self.hidden_bias
        output = np.hstack([np.maximum(hidden, 0), joined]) @ self.output_weights
        return output + self.output_bias, hidden

    def contributions(
        self, x: np.ndarray, lengths: np.ndarray, static: np.ndarray, reference: np.ndarray
    ) -> Contributions:
        """Contributions against ``reference``, whose output at each length is ``length``."""
        tapes: tuple[list[Tape], list[Tape]] = ([], [])
        _, hidden = self.head(self.layer.run(x, tapes[0]), lengths, static)
        usual, hidden0 = self.head(self.layer.run(reference, tapes[1]), lengths, 0 * static)
        slope = secant(hidden, np.maximum(hidden, 0), hidden0, np.maximum(hidden0, 0))
        readings, beside, size = [], [], self.layer.size
        for weights in self.output_weights.T:
            through, direct = np.split(weights, [len(self.hidden_bias)])
            joined = (slope * through) @ self.hidden_weights.T + direct
            last, mean, own = np.hsplit(joined, [size, 2 * size])
            pulls = _mean_weights(len(x), lengths)[:, :, None] * mean
            pulls[lengths - 1, np.arange(len(lengths))] += last
            readings.append((self.layer.back(*tapes, pulls) * x)[:, :, :-1].swapaxes(0, 1))
            beside.append(own * static)
        return Contributions(np.stack(readings, axis=-1), np.stack(beside, axis=-1), usual)


def _mean_weights(longest: int, lengths: np.ndarray) -> np.ndarray:
    return (np.arange(longest)[:, None] < lengths) / lengths


@saved("recurrent.ensemble")
@dataclass(frozen=True)
class NetworkEnsemble:
    """The mean of several networks: in the target's unit, or in log-odds for classes."""

    inlet: SequenceScaler
    nets: tuple[RecurrentNet, ...]
    centre: NDArray[np.float64]  # per output
    scale: NDArray[np.float64]

    def output(self, sequences: Sequences) -> np.ndarray:
        """Examples x outputs."""
        total = np.zeros((len(sequences), len(self.centre)))
        for rows in length_buckets(sequences.lengths):
            x, *rest = self.inlet.arrays(sequences.only(rows))
            for net in self.nets:
                total[rows] += net.head(net.layer.run(x), *rest)[0]
        return self.centre + self.scale * total / len(self.nets)

    @cached_property
    def base(self) -> np.ndarray:
        """The output for the usual length, with every input at its mean."""
        shape = (1, self.inlet.usual_length, len(self.inlet.readings.mean))
        static = np.full((1, len(self.inlet.static.mean)), np.nan)
        return self.output(Sequences.padded(np.full(shape, np.nan), static=static))[0]

    def contributions(self, sequences: Sequences) -> Contributions:
        count, outputs, variables = len(sequences), len(self.centre), sequences.values.shape[1]
        readings = np.zeros((count, max(sequences.lengths.max(initial=0), 1), variables, outputs))
        static = np.zeros((*sequences.beside.shape, outputs))
        length = np.tile(self.centre - self.base, (count, 1))
        share = self.scale / len(self.nets)
        for rows in length_buckets(sequences.lengths):
            x, lengths, beside = self.inlet.arrays(sequences.only(rows))
            reference = self.inlet.clocked(np.zeros((len(x), 1, variables), x.dtype))
            for net in self.nets:
                own = net.contributions(x, lengths, beside, reference)
                readings[rows, : len(x)] += share * own.readings
                static[rows] += share * own.static
                length[rows] += share * own.length
        return Contributions(readings, static, length)


def length_buckets(lengths: np.ndarray) -> list[np.ndarray]:
    """Rows in blocks of similar length, so that little is padded and memory stays bounded."""
    order = np.argsort(lengths, kind="stable")
    size = np.clip(_READINGS_AT_ONCE // max(lengths.max(initial=1), 1), 8, _ROWS_AT_ONCE)
    return [order[part] for part in slices(len(order), int(size))]
