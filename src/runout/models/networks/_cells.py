"""The three recurrent cells in NumPy, forwards and backwards. Gates are in PyTorch's order.

Going backwards splits a change of output among the inputs by DeepLIFT's rules (Shrikumar,
Greenside and Kundaje 2017): a slope is the secant from a reference run to the real one, and each
factor of a product is weighed by the midpoint of the other. Both are exact, so the parts add up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved

State = tuple[np.ndarray, np.ndarray]  # the output, and an LSTM's memory
Tape = tuple[np.ndarray, ...]  # a step's values, kept for the backward pass
_TOUCHING = 1e-11  # closer than this, a secant would be all rounding


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def secant(x: np.ndarray, y: np.ndarray, x0: np.ndarray, y0: np.ndarray) -> np.ndarray:
    """The slope between two points of a curve; zero where they coincide."""
    run = x - x0
    return (y - y0) / np.where(np.abs(run) > _TOUCHING, run, np.inf)


def _midpoints(tape: Tape, reference: Tape) -> list[np.ndarray]:
    return [(own + usual) / 2 for own, usual in zip(tape, reference, strict=True)]


def _slope(tape: Tape, reference: Tape, place: int) -> np.ndarray:
    """Of the activation whose input is at ``place`` on the tape, and whose output is next."""
    return secant(tape[place], tape[place + 1], reference[place], reference[place + 1])


def _rnn(drive: np.ndarray, echo: np.ndarray, state: State) -> tuple[State, Tape]:
    total = drive + echo
    output = np.tanh(total)
    return (output, state[1]), (total, output)


def _rnn_back(tape: Tape, reference: Tape, pull: State) -> tuple[np.ndarray, np.ndarray, State]:
    total = pull[0] * _slope(tape, reference, 0)
    return total, total, (0 * pull[0], pull[1])


def _lstm(drive: np.ndarray, echo: np.ndarray, state: State) -> tuple[State, Tape]:
    total, size = drive + echo, state[0].shape[1]
    gates = _sigmoid(total)
    enter, keep, new, show = np.hsplit(gates, 4)
    np.tanh(total[:, 2 * size : 3 * size], out=new)
    memory = keep * state[1] + enter * new
    squashed = np.tanh(memory)
    return (show * squashed, memory), (total, gates, memory, squashed, state[1])


def _lstm_back(tape: Tape, reference: Tape, pull: State) -> tuple[np.ndarray, np.ndarray, State]:
    _, gates, _, squashed, before = _midpoints(tape, reference)
    enter, keep, new, show = np.hsplit(gates, 4)
    memory = pull[1] + pull[0] * show * _slope(tape, reference, 2)
    total = np.hstack([memory * new, memory * before, memory * enter, pull[0] * squashed])
    total *= _slope(tape, reference, 0)
    return total, total, (0 * pull[0], memory * keep)


def _gru(drive: np.ndarray, echo: np.ndarray, state: State) -> tuple[State, Tape]:
    split = 2 * state[0].shape[1]
    total, recalled = drive[:, :split] + echo[:, :split], echo[:, split:]
    gates = _sigmoid(total)
    reset, keep = np.hsplit(gates, 2)
    proposal = drive[:, split:] + reset * recalled
    new = np.tanh(proposal)
    output = new + keep * (state[0] - new)
    return (output, state[1]), (total, gates, proposal, new, recalled, state[0])


def _gru_back(tape: Tape, reference: Tape, pull: State) -> tuple[np.ndarray, np.ndarray, State]:
    _, gates, _, new, recalled, before = _midpoints(tape, reference)
    reset, keep = np.hsplit(gates, 2)
    proposal = pull[0] * (1 - keep) * _slope(tape, reference, 2)
    total = np.hstack([proposal * recalled, pull[0] * (before - new)]) * _slope(tape, reference, 0)
    drive, echo = np.hstack([total, proposal]), np.hstack([total, proposal * reset])
    return drive, echo, (pull[0] * keep, pull[1])


class _CellFunctions(NamedTuple):
    gates: int
    # From the weighted input, the weighted last output and the last state.
    forward: Callable[[np.ndarray, np.ndarray, State], tuple[State, Tape]]
    # From the multipliers of the new state to the multipliers of those three.
    back: Callable[[Tape, Tape, State], tuple[np.ndarray, np.ndarray, State]]


_CELL_FUNCTIONS = {
    "rnn": _CellFunctions(1, _rnn, _rnn_back),
    "lstm": _CellFunctions(4, _lstm, _lstm_back),
    "gru": _CellFunctions(3, _gru, _gru_back),
}
CELLS = tuple(_CELL_FUNCTIONS)


@saved("recurrent.layer")
@dataclass(frozen=True)
class RecurrentLayer:
    """One layer. It computes in float64, so that a row's score does not depend on its batch."""

    cell: str
    input_weights: NDArray[np.float32]  # variables x (gates x size)
    state_weights: NDArray[np.float32]  # size x (gates x size)
    input_bias: NDArray[np.float32]
    state_bias: NDArray[np.float32]

    def __post_init__(self) -> None:
        if self.state_weights.shape[1] != _CELL_FUNCTIONS[self.cell].gates * self.size:
            raise ValueError(f"the weights do not fit a cell of the kind '{self.cell}'")

    @property
    def size(self) -> int:
        return len(self.state_weights)

    def run(self, x: np.ndarray, tapes: list[Tape] | None = None) -> np.ndarray:
        """Time x rows x variables to time x rows x size. ``tapes`` collects each step's."""
        outputs, forward = np.empty((*x.shape[:2], self.size)), _CELL_FUNCTIONS[self.cell].forward
        inward, onward = (w.astype(np.float64) for w in (self.input_weights, self.state_weights))
        state = (np.zeros(outputs.shape[1:]), np.zeros(outputs.shape[1:]))
        for time, readings in enumerate(x):
            drive, echo = readings @ inward + self.input_bias, state[0] @ onward + self.state_bias
            state, tape = forward(drive, echo, state)
            outputs[time] = state[0]
            if tapes is not None:
                tapes.append(tape)
        return outputs

    def back(self, tapes: list[Tape], reference: list[Tape], pulls: np.ndarray) -> np.ndarray:
        """Backpropagate multipliers from the outputs (time x rows x size) to the inputs."""
        slopes = np.empty((*pulls.shape[:2], len(self.input_weights)))
        output, memory = np.zeros((2, *pulls.shape[1:]))
        for time in reversed(range(len(tapes))):
            pull = (output + pulls[time], memory)
            drive, echo, (output, memory) = _CELL_FUNCTIONS[self.cell].back(
                tapes[time], reference[time], pull
            )
            output = output + echo @ self.state_weights.T
            slopes[time] = drive @ self.input_weights.T
        return slopes
