"""Writes synthetic scenes in the formats that the readers take."""

import json

from hoikernels.data import synthetic_scenes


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
