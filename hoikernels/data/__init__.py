"""Readers, and generators of synthetic data. A bad file raises ValueError, naming it."""

from hoikernels.data.annotations import read_hico_det, read_vcoco
from hoikernels.data.archive import write_archive
from hoikernels.data.clips import Clip, ClipSet
from hoikernels.data.features import with_features
from hoikernels.data.hoi_json import read_triplets, write_triplets
from hoikernels.data.scenes import Features, Scene, SceneSet
from hoikernels.data.skeleton import Skeleton
from hoikernels.data.skeleton_files import read_clips
from hoikernels.data.synthetic.clips import synthetic_clips
from hoikernels.data.synthetic.scenes import synthetic_scenes
from hoikernels.data.synthetic.videos import synthetic_videos
from hoikernels.data.triplets import Triplets
from hoikernels.data.video_files import read_videos
from hoikernels.data.videos import Tracks, Video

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
