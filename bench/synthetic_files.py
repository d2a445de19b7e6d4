"""Writes synthetic files in every format that the library reads.

A writer takes a folder, a size and a NumPy generator, and returns the path to read.
"""

import json

import numpy as np
import torch
from PIL import Image
from sample_scenes import ppdm_image, write_anno_bbox

from hoikernels import data
from hoikernels.data.scenes.class_names import HICO_DET_CLASSES, VCOCO_ACTIONS
from hoikernels.data.skeletons.skeleton import KINECT, NTU
from hoikernels.tasks import ActionRecognizer, ActionSettings
from hoikernels.tasks.actions.settings import UNLEARNED

FRAMES = 85  # an NTU clip has about that many frames


def synthetic_text(people, random):
    """With the data set's seven digits and line ends. The first person moves most."""
    centre = [0.1, 0.1, 3.5, 270, 200, 1000, 550, 0, 0, 0, 0]
    spread = np.array([0.4, 0.4, 0.3, 30, 30, 90, 90, 0.5, 0.5, 0.5, 0.5])
    lines = [str(FRAMES)]
    for _ in range(FRAMES):
        lines.append(str(people))
        for person in range(people):
            lines += [f"{72057594037931101 + person} 0 1 1 1 1 0 0.02764709 0.05745083 2", "25"]
            rows = random.normal(centre, spread / (1 + person), (25, 11)).tolist()
            lines += [" ".join(f"{value:.7g}" for value in row) + " 2" for row in rows]
    return "\r\n".join(lines) + "\r\n"


def copies(folder, names, text):
    """Links to one file, which read as fast as copies and take no room."""
    first, *others = (folder / name for name in names)
    first.write_text(text)
    for path in others:
        path.hardlink_to(first)
    return folder


def rows_of(values):
    return "".join(" ".join(f"{value:.6f}" for value in row) + "\n" for row in values)


def msr_folder(folder, clips, random):
    return copies(folder, (f"{k}.txt" for k in range(clips)), rows_of(random.random((40 * 20, 4))))


def ntu_folder(folder, clips, random):
    return copies(folder, (f"{k}.skeleton" for k in range(clips)), synthetic_text(1, random))


def hdm05_clip(folder, frames, random):
    bones = ["lhipjoint", "rhipjoint", *(f"bone{k}" for k in range(28))]
    block = "begin\nname {}\ndirection 0 1 0\nlength 2\naxis 0 0 20 XYZ\ndof rx ry\nend\n"
    (folder / "clip.asf").write_text(
        f":root\norder tx ty tz\n:bonedata\n{''.join(map(block.format, bones))}"
        f":hierarchy\nbegin\nroot {' '.join(bones)}\nend\n"
    )
    frame = "root 1 2 3\n" + "".join(f"{b} {rows_of(90 * random.random((1, 2)))}" for b in bones)
    (folder / "clip.amc").write_text("".join(f"{k + 1}\n{frame}" for k in range(frames)))
    return folder / "clip.amc"


def g3d_clip(folder, frames, random):
    joint = (
        "<Joint><Position><X>{}</X><Y>{}</Y><Z>{}</Z></Position><JointType>{}</JointType></Joint>"
    )
    joints = "".join(joint.format(*random.random(3), name) for name in KINECT.names)
    body = f"<TrackingState>Tracked</TrackingState><TrackingId/><Joints>{joints}</Joints>"
    text = f"<ArrayOfSkeleton><Skeleton>{body}</Skeleton></ArrayOfSkeleton>"
    return copies(folder, (f"{k}.xml" for k in range(frames)), text)


def keypoint_tables(folder, clips, random):
    """MediaPipe's 33 landmarks, in 60 frames."""
    header = " ".join(f"{axis}{joint}" for joint in range(33) for axis in "xyzv")
    text = f"{header}\n{rows_of(random.random((60, 132)))}".replace(" ", ",")
    return copies(folder, (f"{k}.csv" for k in range(clips)), text)


def long_table(folder, clips, random):
    """A row for each of COCO's 17 joints, in 100 frames."""
    values = rows_of(random.random((1700, 3)) * [640, 480, 1]).replace(" ", ",").splitlines()
    rows = [f"{k // 17},joint{k % 17},{cells}\n" for k, cells in enumerate(values)]
    text = "".join(f"take{clip},{row}" for clip in range(clips) for row in rows)
    return copies(folder, ["a.csv"], f"clip,frame,joint,x,y,confidence\n{text}") / "a.csv"


def keypoint_arrays(folder, clips, random):
    np.save(folder / "0.npy", 480 * random.random((100, 17, 2), np.float32))
    for k in range(1, clips):
        (folder / f"{k}.npy").hardlink_to(folder / "0.npy")
    return folder


def three_people(joints, random):
    poses = random.random((3, joints, 3)) * [100, 300, 1] + np.outer(range(3), [300, 0, 0])[:, None]
    return poses.reshape(3, -1).round(3).tolist()


def coco_results(folder, frames, random):
    poses = three_people(17, random)
    entries = [{"image_id": k, "keypoints": p, "score": 0.9} for k in range(frames) for p in poses]
    return copies(folder, ["a.json"], json.dumps(entries)) / "a.json"


def bvh_clip(folder, frames, random):
    """A root and five limbs of six joints."""
    joint = "JOINT j{}\n{{\nOFFSET 0 2 0\nCHANNELS 3 Zrotation Yrotation Xrotation\n"
    end = "End Site\n{\nOFFSET 0 1 0\n}\n" + "}\n" * 6
    limbs = "".join("".join(map(joint.format, range(k, k + 6))) + end for k in range(0, 30, 6))
    root = "OFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation"
    head = (
        f"HIERARCHY\nROOT hips\n{{\n{root}\n{limbs}}}\nMOTION\nFrames: {frames}\nFrame Time: 0.01"
    )
    motion = rows_of(90 * random.random((100, 96))) * (frames // 100)
    return copies(folder, ["a.bvh"], f"{head}\n{motion}") / "a.bvh"


def openpose_clip(folder, frames, random):
    people = [{"pose_keypoints_2d": pose} for pose in three_people(25, random)]
    names = (f"a_{k}_keypoints.json" for k in range(frames))
    return copies(folder, names, json.dumps({"people": people}))


def clip_set(clips, frames, random):
    joints = torch.from_numpy(random.random((frames, NTU.joints, 3), np.float32))
    return data.ClipSet(NTU, [data.Clip(str(k), joints, str(k % 20)) for k in range(clips)])


def clip_archive(folder, clips, random):
    data.write_archive(folder / "clips.npz", clip_set(clips, FRAMES, random))
    return folder / "clips.npz"


def stored_run(folder, clips, random):
    settings = ActionSettings(**UNLEARNED, flattening="log")
    ActionRecognizer(settings).fit(clip_set(clips, 40, random)).save(folder / "run")
    return folder / "run"


def hoi_json(folder, images, random, rows=3, scored=False):
    people, things = (500 * random.random((2, rows, 2, 2))).cumsum(2).round(2).reshape(2, rows, 4)
    entry = {"boxes_h": people.tolist(), "boxes_o": things.tolist(), "actions": [0] * rows}
    entry |= {"objects": [1] * rows} | ({"scores": random.random(rows).tolist()} if scored else {})
    lists = json.dumps(entry).removeprefix("{")
    entries = ",".join(f'{{"file_name": "{k}.jpg", {lists}' for k in range(images))
    text = f'{{"classes": ["hold"], "objects": ["person", "cup"], "annotations": [{entries}]}}'
    (folder / "a.json").write_text(text)
    return folder / "a.json"


def official_vcoco(folder, images, random):
    """An image has two people and six things, each with an outline of 25 points."""
    outline = (400 * random.random(50)).round(2).tolist()
    coco = {
        "images": [
            {"id": k, "file_name": f"{k}.jpg", "width": 640, "height": 480} for k in range(images)
        ],
        "categories": [{"id": 1, "name": "person"}, {"id": 47, "name": "cup"}],
        "annotations": [
            {"id": k + 1, "image_id": k // 8, "category_id": 1 if k % 8 < 2 else 47, "area": 9.5}
            | {"bbox": outline[k % 8 : k % 8 + 4], "segmentation": [outline], "iscrowd": 0}
            for k in range(8 * images)
        ],
    }
    people, actions = np.flatnonzero(np.arange(8 * images) % 8 < 2) + 1, []
    for name in sorted({action.split()[0] for action in VCOCO_ACTIONS}):
        label = (random.random(len(people)) < 0.1).astype(int)
        lists = {"ann_id": people, "image_id": people // 8, "label": label}
        lists["role_object_id"] = np.r_[people, label * (people + 2)]
        lists = {key: values.tolist() for key, values in lists.items()}
        actions.append({"action_name": name, "role_name": ["agent", "obj"], **lists})
    copies(folder, ["coco.json"], json.dumps(coco))
    return copies(folder, ["vcoco.json"], json.dumps(actions))


def anno_bbox(folder, images, random):
    """An image has two classes and three pairs, and a fifth of them are for testing."""
    pair = [10, 20, 300, 400], [280, 90, 330, 160]
    every = [(f"{k}.jpg", {k % 599: [pair] * 2, 599: [pair]}) for k in range(images)]
    splits = {"train": dict(every[images // 5 :]), "test": dict(every[: images // 5])}
    return write_anno_bbox(folder / "a.mat", [each[:2] for each in HICO_DET_CLASSES], **splits)


def ppdm_json(folder, images, random):
    boxes = [(1, [10, 20, 300, 400])] * 2 + [(19, [280, 90, 330, 160])] * 3
    pairs = [(0, 2, 77), (1, 3, 77), (1, 4, 27)]
    entries = [ppdm_image(f"{k}.jpg", boxes, pairs) for k in range(images)]
    return copies(folder, ["a.json"], json.dumps(entries)) / "a.json"


def feature_folder(folder, images, random):
    scene = data.read_vcoco(hoi_json(folder, 1, random)).scenes[0]
    edges = random.random((6, 6, 1024)).astype(np.float16)
    np.savez(
        folder / "0", boxes=scene.boxes, categories=scene.categories, nodes=edges[0], edges=edges
    )
    for k in range(1, images):
        (folder / f"{k}.npz").hardlink_to(folder / "0.npz")
    return hoi_json(folder, images, random)


def track_file(folder, videos, random):
    boxes = random.random((videos * 500, 4, 2, 2), np.float32).cumsum(2).reshape(-1, 4, 4)
    segments = np.arange(videos * 10)
    np.savez(
        folder / "tracks.npz",
        human_boxes=boxes[:, 0],
        object_boxes=boxes[:, 1:],
        lengths=np.full(len(segments), 50),
        video=segments // 10,
        activity=["reaching"] * len(segments),
        affordance=[["stationary"] * 3] * len(segments),
    )
    return folder / "tracks.npz"


def tracker_output(folder, frames, random):
    """Two people and eight objects, and for each person a label every 100 frames."""
    boxes = [",".join(map(str, box)) for box in (500 * random.random((10, 4))).round(2)]
    rows = [f"{k + 1},{box},0.9,{0 if k < 2 else 41},-1,-1\n" for k, box in enumerate(boxes)]
    copies(folder, ["a.txt"], "".join(f"{t + 1},{row}" for t in range(frames) for row in rows))
    labels = (f"{k},{t},{t + 100},drink\n" for k in (1, 2) for t in range(1, frames, 100))
    return copies(folder, ["labels.csv"], "person,start,end,name\n" + "".join(labels))


def cad120_folder(folder, videos, random):
    """Ten segments a video, of two objects."""

    def line(ids, width):
        return ids + "".join(f" {k + 1}:{random.integers(2)}" for k in range(width)) + "\n"

    features, indices = folder / "features_binary_svm_format", folder / "segments_svm_format"
    features.mkdir(), indices.mkdir()
    own, changes = [f"v_{k}.txt" for k in range(10)], [f"v_{k}_{k + 1}.txt" for k in range(9)]
    lines = [("1 1", 180), ("1 2", 180), ("1 1", 630), ("1 1 1 2", 200), ("1 1 2 1", 200)]
    lines += [("1 1 1", 400), ("1 1 2", 400)]
    copies(features, own, "2 2 2 12 10 1\n" + "".join(line(*each) for each in lines))
    copies(
        features, changes, f"2 1 1 2\n{line('1 1 1', 40)}{line('1 1 2', 40)}{line('1 1 1', 160)}"
    )
    copies(indices, (f"{k}.txt" for k in range(videos)), "\n".join(["10 9", *own, *changes]))
    return folder


def photo(folder, megapixels, random):
    side = int(1000 * megapixels**0.5)
    small = Image.fromarray(random.integers(256, size=(300, 300, 3), dtype=np.uint8))
    small.resize((side, side), Image.Resampling.BILINEAR).save(folder / "a.jpg")
    return folder / "a.jpg"
