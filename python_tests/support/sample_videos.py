"""Writes synthetic videos in the formats that the readers take."""

import csv

import numpy as np

from hoikernels.data import synthetic_videos


def write_tracks(path, videos=None, **changes):
    videos = videos or synthetic_videos(4, subjects=2)
    slots = max(video.nodes for video in videos)
    boxes = np.concatenate(
        [np.pad(v.content.boxes, [(0, 0), (0, slots - v.nodes), (0, 0)]) for v in videos]
    )
    segments = [(video, index) for video in videos for index in range(video.segments)]

    def padded(names):
        return [*names, *[""] * (slots - 1 - len(names))]

    arrays = {
        "human_boxes": boxes[:, 0],
        "object_boxes": boxes[:, 1:],
        "lengths": [v.content.lengths[t] for v, t in segments],
        "video": [v.name for v, _ in segments],
        "subject": [int(v.subject) for v, _ in segments],
        "activity": [v.activities[t] for v, t in segments],
        "affordance": [padded(v.affordances[t]) for v, t in segments],
        "object_type": [padded(v.object_types) for v, _ in segments],
        **changes,
    }
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def write_mot(folder, videos):
    """A folder of MOT files, in which the person is track 1 of class "person", and their labels."""
    (tracks := folder / "tracks").mkdir()
    labels = [["video", "subject", "object", "start", "end", "name"]]
    for video in videos:
        types, boxes = ["person", *video.object_types], video.content.boxes.double().numpy()
        rows = [
            [t + 1, k + 1, *boxes[t, k, :2], *(boxes[t, k, 2:] - boxes[t, k, :2]), 1, types[k]]
            for t, k in np.argwhere(boxes.any(-1))
        ]
        _write_csv(tracks / f"{video.name}.txt", rows)
        bounds = np.cumsum([1, *video.content.lengths.tolist()])
        for k, activity in enumerate(video.activities):
            named = [("", activity), *enumerate(video.affordances[k], 2)]
            labels += [
                [video.name, video.subject, owner, *bounds[k : k + 2], name]
                for owner, name in named
                if name != "stationary"
            ]
    return tracks, _write_csv(folder / "labels.csv", labels)


def _write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_cad120(folder, names=("0510175411", "0510175431")):
    """Videos of three segments and two objects. Each line's second feature tells its place."""
    features, indices = folder / "features_binary_svm_format", folder / "segments_svm_format"
    features.mkdir(parents=True), indices.mkdir()
    for place, name in enumerate(names):
        for k in 1, 2, 3:
            (features / f"{name}_{k}.txt").write_text(
                f"2 2 2 12 10 {k}\n2 2 1:1 2:{k}2 180:1\n3 1 2:{k}1\n"
                f"{k} 1 2:{k}0 3:{place} 630:-1\n"
                "2 3 2 1 2:21\n3 2 1 2 2:12 200:1\n2 1 2 2:2\n3 1 1 2:1 400:1\n"
            )
        for k in 1, 2:
            (features / f"{name}_{k}_{k + 1}.txt").write_text(
                f"2 1 {k} {k + 1}\n2 2 2 2:{k}2\n3 3 1 2:{k}1 40:1\n{k} {k + 1} 1 2:{k}0 160:1\n"
            )
        listed = [f"/old/place/{name}_{end}.txt" for end in ("1", "2", "3", "1_2", "2_3")]
        (indices / f"{name}.txt").write_text("\n".join(["3 2", *listed]))
    (folder / "subjects.txt").write_text("".join(f"{n} {k}\n" for k, n in enumerate(names, 1)))
    return folder
