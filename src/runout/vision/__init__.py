"""Pictures through a pretrained network: embeddings, and how unlike good pictures a patch is."""

from runout.vision._backbone import Backbone, one_thread_each
from runout.vision._bank import PatchBank, oddness, representatives
from runout.vision._heat import with_heat
from runout.vision._store import open_backbone

__all__ = [
    "Backbone",
    "PatchBank",
    "oddness",
    "one_thread_each",
    "open_backbone",
    "representatives",
    "with_heat",
]
