"""A convolutional network for wafer maps. PyTorch is imported to fit it, and never to score."""

from runout.models.map_net._net import SIDE, MapNet

__all__ = ["SIDE", "MapNet"]
