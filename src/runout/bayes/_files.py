"""Reading a model file, whose format is given by its extension."""

import os
from collections.abc import Callable

from runout.bayes._bif import parse_bif, parse_xmlbif
from runout.bayes._diagnosis import DiagnosticModel
from runout.bayes._diagram import InfluenceDiagram
from runout.bayes._network import BayesianNetwork
from runout.bayes._pomdp import Pomdp
from runout.bayes._pomdp_format import parse_pomdp
from runout.bayes._toml import parse_toml
from runout.data.errors import InputError, listed
from runout.read import read_text

Model = DiagnosticModel | InfluenceDiagram | Pomdp
MOST_BYTES = 100 * 2**20
_PARSERS: dict[str, Callable[[str], BayesianNetwork | Model]] = {
    ".bif": parse_bif,
    **dict.fromkeys((".xmlbif", ".bifxml", ".xml"), parse_xmlbif),
    ".toml": parse_toml,
    ".pomdp": parse_pomdp,
}


def _ending(path: object) -> str:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    return "." + name.lower().removesuffix(".gz").rpartition(".")[2]


def is_model_file(source: object) -> bool:
    return _ending(source) in _PARSERS


def read_model(path: str | os.PathLike[str]) -> Model:
    """Read a network with its causes, an influence diagram or a POMDP.

    Parameters
    ----------
    path : str or path
        A BIF, XMLBIF, TOML or POMDP file, which may be gzipped.

    Returns
    -------
    DiagnosticModel, InfluenceDiagram or Pomdp
    """
    if not is_model_file(path):
        raise InputError(f"The name of '{path}' must end in one of {listed(_PARSERS)}.")
    text = read_text(path, MOST_BYTES)
    # Some programs save XMLBIF as .bif.
    parse = parse_xmlbif if text.lstrip().startswith("<") else _PARSERS[_ending(path)]
    try:
        model = parse(text)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
    return DiagnosticModel(model) if isinstance(model, BayesianNetwork) else model


def read_network(path: str | os.PathLike[str]) -> BayesianNetwork:
    """Read a Bayesian network.

    Parameters
    ----------
    path : str or path
        A BIF, XMLBIF or TOML file without decisions.

    Returns
    -------
    BayesianNetwork
    """
    if not isinstance(model := read_model(path), DiagnosticModel):
        raise InputError(f"'{path}' holds decisions. Open it with read_model.")
    return model.network
