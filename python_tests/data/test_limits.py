"""Small files that claim huge sizes are refused before the memory is taken.

See docs/guide/limits.md.
"""

import io
import json
import shutil
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sample_clips import msr_text, ntu_text, write_archive
from sample_scenes import write_vcoco
from sample_videos import write_cad120, write_tracks

from hoikernels.data import read_clips, read_triplets, read_videos
from hoikernels.data.io.files import read_bytes
from hoikernels.data.scenes.photo_files import open_photo
from hoikernels.data.skeletons.keypoint_files import detections
from hoikernels.tasks import ActionRecognizer, InteractionDetector, VideoRecognizer

BILLION = 10**9


@contextmanager
def refused(complaint):
    """With little memory taken by Python and NumPy."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=complaint):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def add_array(path, name, descr, shape, size=0, method=zipfile.ZIP_DEFLATED):
    """The header says what it is told to, and `size` zero bytes follow it."""
    header = io.BytesIO()
    claim = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "a", method) as archive:
        archive.writestr(f"{name}.npy", header.getvalue() + bytes(size))
    return path


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (("joints", "<f4", (BILLION, 13, 3), 99), "joints: claims float32 of shape .* holds 99"),
        (("joints", "<f4", (-1, -13, 3), 156), "joints: claims float32"),
        (("joints", "<f4", (10**5, 13, 3), 156 * 10**5), "joints: has 100000 frames, so expected"),
        (("joints", "<f4", (1, 13, 3), 156, zipfile.ZIP_BZIP2), "joints: .* not compressed as"),
        (("joints", "|i1", (2**26,), 2**26), "unpacks to 64 MB, more than the limit of 100 times"),
        (("lengths", "|i1", (10**7,), 10**7), "lengths: has 10000000 clips; the limit is"),
        (("bones", "|i1", (10**7, 2), 2 * 10**7), "bones: has 10000000 bones; the limit is 512"),
        (("splits", "<i8", (BILLION, 0)), "splits: has 1000000000 splits; the limit is 1000"),
        (("split_names", "<U0", (BILLION,)), "split_names: claims"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive(array, complaint, tmp_path):
    path = add_array(write_archive(tmp_path / "a.npz", **{array[0]: None}), *array)
    with refused(f"a.npz: {complaint}"):
        read_clips(path)


def test_tracks_of_very_many_segments(tmp_path):
    path = write_tracks(tmp_path / "a.npz", lengths=None)
    add_array(path, "lengths", "|i1", (10**7,), 10**7)
    with refused("a.npz: lengths: has 10000000 segments; the limit is"):
        read_videos(path)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"{BILLION}\n", "line 1: claims 1000000000 frames, more than the limit"),
        (f"1\n{BILLION}\n", "line 2: claims 1000000000 bodies, more than the limit"),
        (ntu_text([{k: [[1, 1, 1]] * 25} for k in range(1001)]), ".* the limit of 1000 bodies"),
    ],
    ids=["frames", "bodies in a frame", "bodies in all"],
)
def test_an_ntu_file(text, complaint, tmp_path):
    (path := tmp_path / "a.skeleton").write_text(text)
    with refused(f"a.skeleton: {complaint}"):
        read_clips(path)


def test_an_msr_file(tmp_path, monkeypatch):
    monkeypatch.setattr("hoikernels.data.skeletons.msr.MAX_FRAMES", 2)
    (path := tmp_path / "a.txt").write_text(msr_text(np.ones((2, 20, 3))))
    assert len(read_clips(path).clips[0].joints) == 2
    path.write_text(msr_text(np.ones((3, 20, 3))))
    with refused("a.txt: line 41: has more than the limit of 2 frames"):
        read_clips(path)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("," * (2**20 + 1), "has 1048577 characters in one line; the limit is"),
        ("1," * 10_000, "has 10001 columns; the limit is 10000"),
        ("joint,x,y\n" + "".join(f"{k},1,1\n" for k in range(129)), "has 129 joints"),
        (
            "clip,frame,x1,y1,x2,y2\n"
            + "".join(f"{k},{t},1,2,3,4\n" for k in range(99) for t in (0, 1, 2, 99_999)),
            "has only 4 of the frames from 0 to 99999",
        ),
    ],
    ids=["line", "columns", "joints", "gaps"],
)
def test_a_table(text, complaint, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    with refused(f"a.csv: {complaint}"):
        read_clips(path)


def test_json_with_very_many_empty_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(detections, "KEYPOINTS", detections.KEYPOINTS._replace(limit=10**6))
    poses = [{"image_id": 0, "keypoints": [1] * 384}]
    content = {"images": [{"id": k} for k in range(10_000)], "annotations": poses}
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    with refused(r"a.json: has \d+ keypoints, counting the lost ones"):
        read_clips(path)


def test_an_array_whose_header_exhausts_the_parser(tmp_path):
    header = b"-" * 9000 + b"1"
    (path := tmp_path / "a.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", 9001) + header)
    with refused("a.npy: not a NumPy array, as its header is damaged"):
        read_clips(path)


def test_a_matlab_file_counts_all_that_it_unpacks(tmp_path, monkeypatch):
    monkeypatch.setattr("hoikernels.data.io.mat.MAX_TEXT_BYTES", 2**20)
    packed = zlib.compress(bytes(2**19))  # an empty array, and then padding
    element = struct.pack("<II", 15, len(packed)) + packed
    (path := tmp_path / "a.mat").write_bytes(bytes(124) + b"\0\1IM" + 3 * element)
    with refused("a.mat: unpacks to more than the limit of 1 MB"):
        read_triplets(path)


def test_a_huge_file_and_an_endless_one(tmp_path):
    with (path := tmp_path / "a.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with refused("a.json: larger than the limit of 1024 MB"):
        read_triplets(path)
    with refused("larger than the limit of 1 MB"):
        read_bytes(Path("/dev/zero"), 2**20)


@pytest.mark.parametrize(
    ("key", "complaint"),
    [("classes", "Expected `str`, got `array`"), ("boxes_h", "not valid JSON: recursion limit")],
)
def test_deeply_nested_json(key, complaint, tmp_path):
    text = write_vcoco(path := tmp_path / "a.json").read_text()
    path.write_text(text.replace(f'"{key}": [', f'"{key}": [{"[" * 10**5}{"]" * 10**5},', 1))
    with refused(f"a.json: {complaint}"):
        read_triplets(path)


def test_json_with_very_many_names(tmp_path):
    content = json.loads(write_vcoco(path := tmp_path / "a.json").read_text())
    path.write_text(json.dumps(content | {"classes": [*map(str, range(10_001))]}))
    with refused("a.json: classes: has 10001 names; the limit is 10000"):
        read_triplets(path)


def test_cad120_files_that_claim_many_objects(tmp_path):
    features = write_cad120(tmp_path, ["v"]) / "features_binary_svm_format"
    names = [f"v_{k}.txt" for k in range(1, 201)]
    (tmp_path / "segments_svm_format/v.txt").write_text("\n".join(["200 0", *names]))
    for objects, complaint in (BILLION, "v_1.txt: .* limits are"), (100, "the limit is 4 GB"):
        for name in names:
            (features / name).write_text(f"{objects} 0 0 12 10 1")
        with refused(complaint):
            read_videos(tmp_path)


@pytest.mark.parametrize(
    ("size", "complaint"),
    [((60_000, 60_000), "exceeds limit of 178956970 pixels"), ((10**6, 9), "more than 100 times")],
)
def test_a_photo(size, complaint, tmp_path):
    Image.new("RGB", (1, 1)).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with refused(f"a.png: .*{complaint}"):
        open_photo(path)


@pytest.mark.parametrize(
    ("name", "key", "value", "complaint"),
    [
        ("hoi-2", "width", 30_000, "damaged: tensor .* expected shape"),
        ("hoi-2", "feature_widths", [BILLION, 1], "damaged: tensor .* expected shape"),
        ("hoi-2", "width", 10**30, "width: expected"),
        ("hoi-2", "feature_widths", [10**30, 1], "feature_widths"),
        ("hoi-1", "rounds", BILLION, "rounds: expected"),
        ("video-1", "link_width", 30_000, "damaged: tensor .* expected shape"),
        ("video-1", "link_layers", BILLION, "link_layers: expected"),
        ("actions-2", "frames", BILLION, "frames: expected"),
        ("actions-2", "encoder_width", 4096, "damaged: tensor .* expected shape"),
        ("actions-2", "clips", [["a", BILLION, "wave", "1", False]], "the run is damaged"),
    ],
)
def test_a_run_that_asks_for_a_giant_model(name, key, value, complaint, tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "support" / "stored_runs" / name, tmp_path / "run"
    )
    description = json.loads((folder / "run.json").read_text())
    (description if key in description else description["settings"])[key] = value
    (folder / "run.json").write_text(json.dumps(description))
    task = {"hoi": InteractionDetector, "video": VideoRecognizer, "actions": ActionRecognizer}
    with pytest.raises(ValueError, match=f"run: .*{complaint}"):
        task[name[:-2]].load(folder)
