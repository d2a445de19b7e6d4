"""Writes synthetic scenes in the formats that the readers take."""

import json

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
