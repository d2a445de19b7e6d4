"""The two networks, as `nn.Module`s. `hoikernels.tasks` trains and stores them."""

from hoikernels.models.boxes import BoxGPNN, PairMLP
from hoikernels.models.gpnn import GPNN, ParseGraph
from hoikernels.models.manifold import ManifoldNetwork
from hoikernels.models.manifold_settings import ManifoldSettings
from hoikernels.models.video import VideoGPNN, VideoGraph, VideoParse

__all__ = [
    "GPNN",
    "BoxGPNN",
    "ManifoldNetwork",
    "ManifoldSettings",
    "PairMLP",
    "ParseGraph",
    "VideoGPNN",
    "VideoGraph",
    "VideoParse",
]
