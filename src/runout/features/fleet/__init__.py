"""Fleet features: a row per machine and time, computed from that machine's past."""

from runout.features.fleet._encoder import FleetEncoder, FleetMatrix
from runout.features.fleet._peers import PeerBaselines
from runout.features.fleet._sensors import FleetFeature
from runout.features.fleet._windows import WindowLengths, choose_windows

__all__ = [
    "FleetEncoder",
    "FleetFeature",
    "FleetMatrix",
    "PeerBaselines",
    "WindowLengths",
    "choose_windows",
]
