"""Image embeddings and patch distances from a pretrained network."""

from runout.vision._backbone import Backbone, single_threaded_torch
from runout.vision._heatmap import overlay_heatmap
from runout.vision._loading import open_backbone
from runout.vision._patch_bank import PatchBank, greedy_coreset, image_anomaly_score

__all__ = [
    "Backbone",
    "PatchBank",
    "greedy_coreset",
    "image_anomaly_score",
    "open_backbone",
    "overlay_heatmap",
    "single_threaded_torch",
]
