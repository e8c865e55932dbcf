"""WAV files, and MATLAB files of every version."""

import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.errors import InputError
from runout.data.extras import require
from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.recording import Recording
from runout.read.files.channels import recording_of
from runout.read.sources.files import File

_WAV = (b"RIFF", b"RIFX", b"RF64")
_HEAD = re.compile(r"^(?:([^.]+)\.(?!\d+$)|([A-Za-z]?\d{2,})_?(?=[A-Za-z]))")
_MOST_CLIPPED = 0.001
_DEEPEST = 8  # structs and cells within one another
_DAMAGE = (ValueError, OSError, EOFError, TypeError, LookupError, struct.error, zlib.error)


def is_binary(file: File) -> bool:
    return file.name.lower().endswith((".wav", ".mat")) or file.read(6).startswith(
        (*_WAV, b"MATLAB")
    )


def read_binary(file: File, name: str) -> Recording:
    from scipy.io.matlab import MatReadError

    is_wav = file.read(4) in _WAV or file.name.lower().endswith(".wav")
    try:
        return _wav(file, name) if is_wav else recording_of(name, _matlab(file))
    except InputError:
        raise
    except (*_DAMAGE, ArithmeticError, NameError, MatReadError) as error:
        remedy = "Save it as uncompressed WAV" if is_wav else "Save it again"
        raise InputError(f"{name} cannot be read ({str(error).rstrip('.')}). {remedy}.") from None


def _wav(file: File, name: str) -> Recording:
    """Read a WAV file. Integer samples are scaled to [-1, 1], whatever their bit depth."""
    from scipy.io import wavfile

    # It warns of chunks that only hold notes, and of an early end, which is a finding here.
    warnings.filterwarnings("ignore", category=wavfile.WavFileWarning, module=__name__)
    with file.open() as stream:
        rate, samples = wavfile.read(stream)
    values, findings = samples.astype(np.float32), []
    if file.read(4) == b"RIFF" and file.size + 1 < int.from_bytes(file.read(4, 4), "little") + 8:
        findings.append(Finding("cut_short", f"{name} ends before its header says it should."))
    if samples.dtype.kind in "iu":
        half = 2.0 ** (8 * samples.dtype.itemsize - 1)
        values = values / half - (samples.dtype.kind == "u")
        if (share := np.mean(np.abs(values) > 0.99) if values.size else 0) > _MOST_CLIPPED:
            message = f"{name}: {percent(float(share))} of the samples are at full scale."
            findings.append(Finding("clipped", f"{message} Peaks and kurtosis are too low."))
    columns = values.T if values.ndim == 2 else [values]
    recording = recording_of(name, {f"channel_{k}": c for k, c in enumerate(columns, 1)}, True)
    return replace(recording, rate=float(rate) or None, findings=(*findings, *recording.findings))


def _matlab(file: File) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    with file.open() as stream:
        if file.read(10) == b"MATLAB 7.3":
            h5py = require("h5py", "signals", f"{file.name}, a MATLAB 7.3 file,")
            with h5py.File(stream) as root:
                variables = dict(_datasets("", root, h5py, set()))
        else:
            variables = dict(_arrays("", loadmat(stream, simplify_cells=True)))
    # A lone struct, or a number that names begin with, is often named after its own file.
    heads = {found[1] or found[2] for name in variables if (found := _HEAD.match(name))}
    bare = {_HEAD.sub("", name): values for name, values in variables.items()}
    return bare if len(heads) == 1 and len(bare) == len(variables) else variables


def _arrays(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The numbers in nested structs and cells, under dotted names."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.ravel())
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            if not str(key).startswith("__"):
                yield from _arrays(f"{path}.{key}".removeprefix("."), inner)
    elif (array := np.asarray(value)).dtype.kind in "fiu":
        yield path, array


def _datasets(path: str, node: Any, h5py: Any, seen: set[Any]) -> Iterator[tuple[str, np.ndarray]]:
    """As ``_arrays``, for MATLAB 7.3: HDF5 with reversed axes. Links are not followed."""
    inner: dict[str, Any] = {}
    if isinstance(node, h5py.Group):
        keys = [k for k in node if isinstance(node.get(k, getlink=True), h5py.HardLink)]
        inner = {key: node[key] for key in keys if not key.startswith("#")}
    elif node.external or node.is_virtual or node.attrs.get("MATLAB_empty"):
        return
    elif h5py.check_ref_dtype(node.dtype):  # a cell, whose contents lie elsewhere in the file
        inner = {str(k): node.file[ref] for k, ref in enumerate(node[()].T.ravel(), 1) if ref}
    elif node.dtype.kind in "fiu" and node.attrs.get("MATLAB_class") != b"char":
        yield path, node[()].T
    if inner and node.id not in seen and path.count(".") < _DEEPEST:
        seen.add(node.id)
        for key, part in inner.items():
            yield from _datasets(f"{path}.{key}".removeprefix("."), part, h5py, seen)
