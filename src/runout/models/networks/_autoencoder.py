"""A recurrent autoencoder (Malhotra and others 2016).

One layer encodes a sequence as a short code, and another decodes it, last step first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.parallel import slices
from runout.data.tags import saved
from runout.models.networks._cells import RecurrentLayer
from runout.models.networks._fit import NetworkOptions, require_torch, training_and_validation_rows

_OPTIONS = NetworkOptions(steps=400)
_CODE = 8
_BOUND = 6.0  # deviations; inputs are clipped here, but errors are not
_ROWS_AT_ONCE = 256
_BLOCKS = 20  # of neighbouring rows, which are held out together since their windows overlap


def _encoder_input(x: np.ndarray) -> np.ndarray:
    """Steps x rows x inputs, as the encoder reads them."""
    return np.nan_to_num(x.clip(-_BOUND, _BOUND)).swapaxes(0, 1)


@saved("recurrent.autoencoder")
@dataclass(frozen=True)
class Autoencoder:
    """Takes rows x steps x inputs, centred and scaled; NaN is missing."""

    encoder: RecurrentLayer
    decoder: RecurrentLayer
    code_weights: NDArray[np.float32]
    code_bias: NDArray[np.float32]
    output_weights: NDArray[np.float32]
    output_bias: NDArray[np.float32]

    @classmethod
    def learn(cls, x: np.ndarray, cell: str, seed: int) -> "Autoencoder":
        require_torch(f"The autoencoder '{cell}'")
        from runout.models.networks._modules import AutoencoderModule
        from runout.models.networks.training import squared_error, train

        def build() -> AutoencoderModule:
            return AutoencoderModule(cell, x.shape[2], _OPTIONS.hidden, _CODE, x.shape[1])

        def batch(rows: np.ndarray, _: np.random.Generator | None) -> tuple[np.ndarray, ...]:
            own = x[rows].clip(-_BOUND, _BOUND).astype(np.float32)
            return _encoder_input(own), own

        held = _OPTIONS.held_out(np.zeros(len(x)), np.arange(len(x)) * _BLOCKS // len(x), seed, 0)
        rows = training_and_validation_rows(held, seed)
        trained = train(build, batch, squared_error, *rows, _OPTIONS.schedule(), seed)
        return cls(*trained.network.fitted_fields())

    def errors(self, x: np.ndarray) -> np.ndarray:
        """``x`` minus its reconstruction."""
        errors = x.astype(np.float64)
        for part in slices(len(x), _ROWS_AT_ONCE):
            last = self.encoder.run(_encoder_input(x[part]))[-1]
            code = last @ self.code_weights + self.code_bias
            states = self.decoder.run(np.broadcast_to(code, (x.shape[1], *code.shape)))
            errors[part] -= (states[::-1] @ self.output_weights + self.output_bias).swapaxes(0, 1)
        return errors
