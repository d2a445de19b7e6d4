"""Writes synthetic scenes in the formats that the readers take."""

import json

import numpy as np
from scipy.io import savemat

from hoikernels.data import synthetic_scenes

CUTTER, POINTER, IDLER, STRANGER, CAKE, KNIFE = 11, 12, 13, 14, 21, 22


def write_vcoco(path, count=3, seed=0, **changes):
    """`changes` apply to the last image. Each seed gives other images, with other names."""
    data, annotations = synthetic_scenes(count, seed=seed), []
    for scene in data.scenes:
        actor, target, action = scene.interactions.T
        columns = scene.boxes[actor], scene.boxes[target], action, scene.categories[target]
        keys = "boxes_h", "boxes_o", "actions", "objects"
        entry = {key: column.tolist() for key, column in zip(keys, columns, strict=True)}
        annotations.append({**entry, "file_name": f"{scene.name}-{seed}" if seed else scene.name})
    annotations[-1].update(changes)
    content = {"annotations": annotations, "classes": data.actions, "objects": data.categories}
    path.write_text(json.dumps(content))
    return path


def official_vcoco():
    """V-COCO's and COCO's files. Someone cuts a cake with no knife in sight, and someone points."""
    people = [CUTTER, POINTER, IDLER]

    def action(name, label, **roles):
        ids = [*people, *(key for keys in roles.values() for key in keys)]
        lists = {"ann_id": people, "image_id": [7] * 3, "label": label, "role_object_id": ids}
        return {"action_name": name, "role_name": ["agent", *roles], **lists}

    return {
        "vcoco": [
            action("stand", [1, 1, 1]),
            action("cut", [1, 0, 0], instr=[0, 0, 0], obj=[CAKE, 0, 0]),
            action("point", [0, 1, 0], instr=[0, KNIFE, 0]),
        ],
        "coco": {
            "images": [
                {"id": k, "file_name": f"{k}.jpg", "width": 225, "height": 99} for k in (6, 7)
            ],
            "categories": [{"id": 1, "name": "person"}, {"id": 61, "name": "cake"}],
            "annotations": [
                {"id": key, "image_id": 7, "category_id": 1 if key < CAKE else 61, "area": 9}
                | {"bbox": [10 * key, 0, 8, 20]}
                for key in (STRANGER, *people, CAKE, KNIFE)
            ],
        },
    }


def write_anno_bbox(path, classes, packed=True, **splits):
    """HICO-DET's official file, with struct arrays as MATLAB saves them.

    `classes` are (object, verb). A split maps file names to {class: [(person box, object box)]},
    where a class with no pairs is invisible.
    """

    def structs(rows, fields):
        return np.array([rows], [(name, object) for name in fields.split()])

    def boxes(pairs, end):
        sides = [tuple(np.uint16(pair[end][k]) for k in (0, 2, 1, 3)) for pair in pairs]
        return structs(sides, "x1 x2 y1 y2") if pairs else np.zeros((0, 0))

    def label(hoi, pairs):
        links = np.array([[k + 1, len(pairs) - k] for k in range(len(pairs))], np.uint8)
        return hoi + 1, boxes(pairs, 0), boxes(pairs[::-1], 1), links, np.uint8(not pairs)

    def image(name, labels):
        rows = [label(*each) for each in labels.items()]
        return name, structs(rows, "id bboxhuman bboxobject connection invis")

    content = {
        f"bbox_{split}": structs([image(*each) for each in images.items()], "filename hoi")
        for split, images in splits.items()
    }
    savemat(
        path, content | {"list_action": structs(classes, "nname vname").T}, do_compression=packed
    )
    return path


def ppdm_image(name, boxes, pairs):
    """`boxes` are (COCO id, box), and `pairs` are (subject, object, verb)."""
    keys = "subject_id", "object_id", "category_id"
    return {
        "file_name": name,
        "annotations": [{"category_id": kind, "bbox": box} for kind, box in boxes],
        "hoi_annotation": [dict(zip(keys, pair, strict=True)) for pair in pairs],
    }
