"""Damaged files give a result, or an error that names them. See docs/guide/limits.md."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from random import Random

import numpy as np
import pytest
from mutations import mutated, mutated_npz
from PIL import Image
from sample_clips import ASF, amc_text, g3d_text, msr_text, ntu_text
from sample_keypoints import BVH, coco_results, csv_text, openpose_frame, pixels, wide_csv
from sample_scenes import official_vcoco, ppdm_image, write_anno_bbox, write_vcoco
from sample_videos import write_cad120, write_mot, write_tracks

from hoikernels import data
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.scenes.photo_files import open_photo
from hoikernels.data.skeletons.skeleton import KINECT
from hoikernels.tasks import ActionRecognizer, InteractionDetector, VideoRecognizer

SUPPORT = Path(__file__).parents[1] / "support"
SCALE = int(os.environ.get("HOIKERNELS_FUZZ", "1"))
POSES = np.random.default_rng(0).normal(size=(2, 25, 3)).round(7)
TEXTS = {
    "a.txt": msr_text(POSES[:, :20]),
    "a.skeleton": ntu_text([{1: POSES[0], 2: POSES[1]}, {}, {1: POSES[1]}]),
    "a.amc": amc_text(POSES.reshape(-1)[:27].reshape(3, 9)),
    "a.xml": g3d_text({1: POSES[0, :20], 2: POSES[1, :20]}),
    "a.json": json.dumps(
        {
            "annotation": [
                {"boxes_h": [[1, 1, 9, 9]], "boxes_o": [[2, 2, 5, 5]], "hoi": [1], "scores": [0.5]}
            ],
            "filenames": ["a.jpg"],
            "objects": ["horse", "person"],
            "verbs": ["feed", 'say "{\\'],
            "correspondence": [[0, 0, 0], [1, 0, 1]],
            "rare": [0],
        },
        indent=1,
    ),
}

KEYPOINT_TEXTS = {
    "a.bvh": BVH,
    "wide.csv": wide_csv(pixels(4), frame=[0, 0, 1, 2], track_id="1211", label="aaab"),
    "long.csv": csv_text(["frame", "joint", "x", "y"], [[k // 3, k % 3, k, 5] for k in range(9)]),
    "bare.csv": csv_text(None, pixels(3).reshape(3, -1)),
    "stacked.csv": "scorer,a,a,a,a\nbodyparts,b,b,c,c\ncoords,x,y,x,y\n0,1,2,3,4\n1,1,2,3,5\n",
    "openpose.json": openpose_frame(*pixels(2, 3)),
    "coco.json": json.dumps(
        {
            "images": [{"id": 0, "file_name": "a_1.jpg"}, {"id": 1, "frame_id": 2}],
            "annotations": coco_results(pixels(2, 2)) * 2,
            "categories": [{"keypoints": ["head", "tail"], "skeleton": [[1, 2]]}],
        }
    ),
}


@pytest.mark.slow
def test_the_text_parsers_under_sanitizers(tmp_path):
    driver, source = tmp_path / "parsers", SUPPORT / "fuzz/parsers.cpp"
    options = "-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run(
        [compiler, *options, "-I", SUPPORT.parents[1] / "csrc", source, "-o", driver], check=True
    )
    random, texts = Random(0), [text.encode() for text in (*TEXTS.values(), BVH)]
    inputs = [mutated(text, random) for text in texts for _ in range(200 * SCALE)]
    inputs += [text[:size] for text in texts for size in range(200)]
    done = subprocess.run(
        driver,
        input=b"".join(len(text).to_bytes(4, "little") + text for text in inputs),
        env={"ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=16:hard_rss_limit_mb=1000"},
        capture_output=True,
        timeout=60 * SCALE,
    )
    assert done.returncode == 0, done.stderr.decode()
    seen, results = map(int, done.stdout.split())
    assert seen == len(inputs) and results > 50


# Each of these fills a folder, and gives what reads it and the files to damage.


def text(name, read=data.read_clips):
    def prepare(folder):
        (folder / name).write_text((TEXTS | KEYPOINT_TEXTS)[name])
        return lambda: read(folder / name), [folder / name]

    return prepare


def hdm05(folder):
    read, files = text("a.amc")(folder)
    (folder / "a.asf").write_text(ASF)
    return read, [*files, folder / "a.asf", folder / "a.asf"]


def archive(folder):
    clips = data.ClipSet(KINECT, splits={"first": frozenset("a")})
    clips.add("a", POSES[:, :20], "wave", "1")
    clips.add("b", POSES[:, 1:21], "hug", "2", POSES[:, 2:22])
    data.write_archive(path := folder / "a.npz", clips)
    np.savez(path, **dict(np.load(path)), splits=[[1]])
    return lambda: data.read_clips(path), [path]


def keypoint_arrays(folder):
    np.save(folder / "a.npy", pixels(1, 3))
    arrays = {"keypoints": POSES[None], "scores": POSES[None, ..., 0], "bones": [[0, 1]], "y": [1]}
    np.savez(folder / "b.npz", **arrays)
    paths = [folder / "a.npy", folder / "b.npz"]
    return lambda: [*map(data.read_clips, paths)], paths


def edges(folder):
    np.save(folder / "a.npy", pixels(2, 3)[..., :2])
    (folder / "b.csv").write_text("from,to\n0,1\n1,2\n")
    (folder / "b.json").write_text(
        '{"bones": [[0, "b"]], "names": ["a", "b", "c"], "hips": [1, 2]}'
    )
    paths = [folder / "b.csv", folder / "b.json"]
    return lambda: [data.read_clips(folder / "a.npy", skeleton=path) for path in paths], paths


def vcoco(folder):
    path = write_vcoco(folder / "a.json", 2, unannotated=[[0, 0, 1, 1]])
    return lambda: data.read_vcoco(path), [path]


def official(folder):
    paths = [folder / f"{name}.json" for name in official_vcoco()]
    for path, content in zip(paths, official_vcoco().values(), strict=True):
        path.write_text(json.dumps(content))
    return lambda: data.read_triplets(*paths), paths


def anno_bbox(folder):
    images = {"a.jpg": {0: [([1, 1, 9, 9], [2, 2, 5, 5])] * 2, 1: []}}
    classes = [("horse", "feed"), ("horse", "ride")]
    paths = [
        write_anno_bbox(folder / f"{packed}.mat", classes, packed, train=images, test=images)
        for packed in (False, True)
    ]
    return lambda: [data.read_hico_det(path, "test") for path in paths], paths


def ppdm(folder):
    boxes, paths = [(1, [1, 1, 9, 9]), (19, [2, 2, 5, 5])], [folder / "a.json", folder / "b.json"]
    for path, pair in zip(paths, [(0, 1, 77), (0, -1, 3)], strict=True):
        path.write_text(json.dumps([ppdm_image("a.jpg", boxes, [pair])]))
    return lambda: [data.read_hico_det(paths[0]), data.read_vcoco(paths[1])], paths


def features(folder):
    scenes, path = data.synthetic_scenes(1), folder / "synthetic 0.npz"
    boxes, categories = scenes.scenes[0].boxes, scenes.scenes[0].categories
    edges = np.ones((len(boxes), len(boxes), 2))
    arrays = {"nodes": edges[0], "edges": edges, "scores": edges[0, :, 0], "version": 1}
    np.savez(path, boxes=boxes, categories=categories, **arrays)
    return lambda: features_of(data.with_features(scenes, folder).scenes[0]), [path]


def tracks(folder):
    path = write_tracks(folder / "a.npz", data.synthetic_videos(2))
    return lambda: data.read_videos(path), [path]


def mot(folder):
    tracks, labels = write_mot(folder, data.synthetic_videos(1, objects=(1, 1)))
    return lambda: data.read_videos(tracks, len, labels=labels), [*tracks.iterdir(), labels]


def cad120(folder):
    write_cad120(folder, ["0510175411"])
    return lambda: data.read_videos(folder), sorted(folder.rglob("*.txt"))


def photos(folder):
    exif, picture = Image.Exif(), Image.linear_gradient("L").resize((8, 6)).convert("RGB")
    exif[0x0112] = 6
    paths = [folder / f"a.{ending}" for ending in ("jpg", "png", "bmp", "webp")]
    for path in paths:
        picture.save(path, exif=exif.tobytes())
    return lambda: [*map(open_photo, paths)], paths


def stored_run(task, name):
    def prepare(folder):
        shutil.copytree(SUPPORT / "stored_runs" / name, folder, dirs_exist_ok=True)
        return lambda: task.load(folder), [folder / "run.json", *sorted(folder.iterdir())]

    return prepare


READERS = {
    "msr": text("a.txt"),
    "ntu": text("a.skeleton"),
    "g3d": text("a.xml"),
    "hico": text("a.json", data.read_hico_det),
    **{f.__name__: f for f in (hdm05, archive, vcoco, official, features, tracks, cad120, photos)},
    **{name: text(name) for name in KEYPOINT_TEXTS},
    "keypoint arrays": keypoint_arrays,
    "edges": edges,
    "mot": mot,
    "anno_bbox": anno_bbox,
    "ppdm": ppdm,
    "hoi run": stored_run(InteractionDetector, "hoi-3"),
    "actions run": stored_run(ActionRecognizer, "actions-2"),
    "actions run without clips": stored_run(ActionRecognizer, "actions-3"),
    "video run": stored_run(VideoRecognizer, "video-1"),
    "video run with a segmenter": stored_run(VideoRecognizer, "video-2"),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Reading `.npy`", "ignore:.*left out")
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_gives_a_result_or_is_named(name, tmp_path):
    read, files = READERS[name](tmp_path)
    read()
    random, refusals, tries = Random(0), 0, 50 * SCALE
    for _ in range(tries):
        whole = (path := random.choice(files)).read_bytes()
        path.write_bytes((mutated_npz if path.suffix == ".npz" else mutated)(whole, random))
        try:
            read()
        except ValueError as error:
            assert str(error).startswith(str(tmp_path)) and len(str(error)) < 1500
            refusals += 1
        path.write_bytes(whole)
    assert 0 < refusals < tries
