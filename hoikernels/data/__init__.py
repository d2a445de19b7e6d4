"""Readers, and generators of synthetic data. A bad file raises ValueError, naming it."""

from hoikernels.data.scenes.feature_files import with_features
from hoikernels.data.scenes.hoi_json import write_triplets
from hoikernels.data.scenes.reading import read_hico_det, read_triplets, read_vcoco
from hoikernels.data.scenes.scene import Features, Scene, SceneSet
from hoikernels.data.scenes.synthetic import synthetic_scenes
from hoikernels.data.scenes.triplets import Triplets
from hoikernels.data.skeletons.archive import write_archive
from hoikernels.data.skeletons.clips import Clip, ClipSet
from hoikernels.data.skeletons.reading import read_clips
from hoikernels.data.skeletons.skeleton import Skeleton
from hoikernels.data.skeletons.synthetic import synthetic_clips
from hoikernels.data.videos.reading import read_videos
from hoikernels.data.videos.synthetic import synthetic_videos
from hoikernels.data.videos.video import Tracks, Video

__all__ = [
    "Clip",
    "ClipSet",
    "Features",
    "Scene",
    "SceneSet",
    "Skeleton",
    "Tracks",
    "Triplets",
    "Video",
    "read_clips",
    "read_hico_det",
    "read_triplets",
    "read_vcoco",
    "read_videos",
    "synthetic_clips",
    "synthetic_scenes",
    "synthetic_videos",
    "with_features",
    "write_archive",
    "write_triplets",
]
