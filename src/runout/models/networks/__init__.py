"""Recurrent networks. PyTorch is imported to fit them, and never to score."""

from runout.models.networks._autoencoder import Autoencoder
from runout.models.networks._cells import CELLS, RecurrentLayer
from runout.models.networks._fit import NetworkOptions, fit_network, require_torch
from runout.models.networks._member import NetworkMember, SequenceBuilder, fit_network_member
from runout.models.networks._network import Contributions, NetworkEnsemble, SequenceScaler
from runout.models.networks._sequences import Sequences

__all__ = [
    "CELLS",
    "Autoencoder",
    "Contributions",
    "NetworkEnsemble",
    "NetworkMember",
    "NetworkOptions",
    "RecurrentLayer",
    "SequenceBuilder",
    "SequenceScaler",
    "Sequences",
    "fit_network",
    "fit_network_member",
    "require_torch",
]
