"""Recurrent networks. PyTorch is imported to fit them, and never to score."""

from runout.models.networks._cells import CELLS, Recurrent
from runout.models.networks._fit import Plan, fit_network, require_torch
from runout.models.networks._member import NetworkMember, Reel, fit_member
from runout.models.networks._network import Contributions, Inlet, Network
from runout.models.networks._retelling import Retelling
from runout.models.networks._sequences import Sequences

__all__ = [
    "CELLS",
    "Contributions",
    "Inlet",
    "Network",
    "NetworkMember",
    "Plan",
    "Recurrent",
    "Reel",
    "Retelling",
    "Sequences",
    "fit_member",
    "fit_network",
    "require_torch",
]
