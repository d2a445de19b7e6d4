"""Readers, and generators of synthetic data. A bad file raises ValueError, naming it."""

from hoikernels.data.archive import write_archive
from hoikernels.data.clips import Clip, ClipSet
from hoikernels.data.scenes import Scene, SceneSet
from hoikernels.data.skeleton import Skeleton
from hoikernels.data.skeleton_files import read_clips
from hoikernels.data.synthetic.clips import synthetic_clips
from hoikernels.data.synthetic.scenes import synthetic_scenes
from hoikernels.data.vcoco import read_vcoco

__all__ = [
    "Clip",
    "ClipSet",
    "Scene",
    "SceneSet",
    "Skeleton",
    "read_clips",
    "read_vcoco",
    "synthetic_clips",
    "synthetic_scenes",
    "write_archive",
]
