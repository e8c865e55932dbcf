"""The networks as PyTorch modules, for training, and the plain arrays that they become."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runout.models.networks._cells import RecurrentLayer
from runout.models.networks._network import RecurrentNet
from runout.models.networks.training import Dropout

_LAYERS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


def to_numpy(parameter: Tensor) -> np.ndarray:
    """A copy as NumPy, with a matrix turned to inputs x outputs."""
    return parameter.detach().numpy().T.copy()


class RecurrentModule(nn.Module):
    def __init__(self, cell: str, variables: int, size: int, length: int) -> None:
        super().__init__()
        self.cell, self.layer = cell, _LAYERS[cell](variables, size)
        with torch.no_grad():
            if cell == "rnn":
                nn.init.orthogonal_(self.layer.get_parameter("weight_hh_l0"), gain=0.9)
                return
            # Memories start out at every span up to the whole length (Tallec and Ollivier 2018).
            gates = self.layer.get_parameter("bias_hh_l0").view(-1, size)
            gates[1] = torch.rand(size) * np.log(max(length, 2))
            if cell == "lstm":
                gates[0] = -gates[1]

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]

    def fitted(self) -> RecurrentLayer:
        return RecurrentLayer(self.cell, *map(to_numpy, self.layer.parameters()))


class RecurrentNetModule(nn.Module):
    """Trains a ``RecurrentNet``."""

    def __init__(
        self, recurrent: RecurrentModule, static: int, outputs: int, dropout: float
    ) -> None:
        super().__init__()
        size = recurrent.layer.hidden_size
        self.recurrent, self.dropout = recurrent, Dropout(dropout)
        self.hidden = nn.Linear(2 * size + static, size)
        self.output = nn.Linear(3 * size + static, outputs)

    def forward(self, x: Tensor, lengths: Tensor, static: Tensor) -> Tensor:
        states = self.recurrent(x)
        times = torch.arange(len(x), device=x.device)[:, None]
        # Padding follows each example's end, so it cannot reach the states that are read.
        weights = torch.stack([(times == lengths - 1) * 1.0, (times < lengths) / lengths])
        summaries = torch.einsum("ktr,trs->rks", weights.to(states.dtype), states).flatten(1)
        joined = torch.cat([self.dropout(summaries), static], dim=1)
        return self.output(torch.cat([self.hidden(joined).relu(), joined], dim=1))

    def fitted(self) -> RecurrentNet:
        head = (*self.hidden.parameters(), *self.output.parameters())
        return RecurrentNet(self.recurrent.fitted(), *map(to_numpy, head))


class AutoencoderModule(nn.Module):
    """Trains an ``Autoencoder``."""

    def __init__(self, cell: str, variables: int, size: int, code: int, length: int) -> None:
        super().__init__()
        self.encoder = RecurrentModule(cell, variables, size, length)
        self.decoder = RecurrentModule(cell, code, size, length)
        self.code, self.output = nn.Linear(size, code), nn.Linear(size, variables)

    def forward(self, x: Tensor) -> Tensor:
        code = self.code(self.encoder(x)[-1])
        return self.output(self.decoder(code.expand(len(x), -1, -1))).flip(0).transpose(0, 1)

    def fitted_fields(self) -> tuple[Any, ...]:
        """The fields of the ``Autoencoder``, in order."""
        rest = (*self.code.parameters(), *self.output.parameters())
        return (self.encoder.fitted(), self.decoder.fitted(), *map(to_numpy, rest))
