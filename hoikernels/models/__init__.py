"""The two networks, as `nn.Module`s. `hoikernels.tasks` trains and stores them."""

from hoikernels.models.boxes import BoxGPNN, PairMLP
from hoikernels.models.gpnn import GPNN, ParseGraph
from hoikernels.models.manifold.classifier import ManifoldClassifier
from hoikernels.models.manifold.network import ManifoldNetwork
from hoikernels.models.manifold.scores import ClassScores
from hoikernels.models.manifold.settings import ManifoldSettings
from hoikernels.models.pairs import PairGPNN, PairLogits
from hoikernels.models.video import VideoGPNN, VideoGraph, VideoParse

__all__ = [
    "GPNN",
    "BoxGPNN",
    "ClassScores",
    "ManifoldClassifier",
    "ManifoldNetwork",
    "ManifoldSettings",
    "PairGPNN",
    "PairLogits",
    "PairMLP",
    "ParseGraph",
    "VideoGPNN",
    "VideoGraph",
    "VideoParse",
]
