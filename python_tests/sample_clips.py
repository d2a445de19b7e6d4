"""Writes synthetic clips in the formats that the readers take."""

import numpy as np

from hoikernels.data import synthetic_clips


def msr_text(joints):
    return "".join(f"{x:.6f} {y:.6f} {z:.6f} 1.000000\n" for x, y, z in joints.reshape(-1, 3))


def write_archive(path, **changes):
    data = synthetic_clips(2, 2)
    arrays = {
        "joints": np.concatenate([clip.joints for clip in data.clips]),
        "lengths": [len(clip.joints) for clip in data.clips],
        "labels": [clip.label for clip in data.clips],
        "subjects": [int(clip.subject) for clip in data.clips],
        "bones": data.skeleton.bones,
        "hips": data.skeleton.hips,
        **changes,
    }
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path
