"""Writes synthetic data in the formats that the readers take."""

import json

import numpy as np

from hoikernels.data import synthetic_clips, synthetic_scenes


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


def write_vcoco(path, count=3, **changes):
    """`changes` apply to the last image."""
    data, annotations = synthetic_scenes(count), []
    for scene in data.scenes:
        actor, target, action = scene.interactions.T
        columns = scene.boxes[actor], scene.boxes[target], action, scene.categories[target]
        keys = "boxes_h", "boxes_o", "actions", "objects"
        entry = {key: column.tolist() for key, column in zip(keys, columns, strict=True)}
        annotations.append({**entry, "file_name": scene.name})
    annotations[-1].update(changes)
    content = {"annotations": annotations, "classes": data.actions, "objects": data.categories}
    path.write_text(json.dumps(content))
    return path
