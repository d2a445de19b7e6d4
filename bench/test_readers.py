"""Reading synthetic files from the page cache: NTU text beside plain Python, and every reader at
its usual size and ten times that, beside what a user would otherwise install or write."""

import contextlib
import functools
import importlib.util
import json
import multiprocessing
import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import synthetic_files as files
import torch
from harness import OURS, Contender, Workload, every_contender, measure

from hoikernels import data
from hoikernels.data import read_clips
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.scenes.photo_files import open_photo
from hoikernels.tasks import ActionRecognizer

CLIPS = 100


@functools.cache
def synthetic_folder(people):
    folder, random = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    for k in range(CLIPS):
        path = Path(folder.name, f"S001C001P001R001A{k + 1:03}.skeleton")
        path.write_bytes(files.synthetic_text(people, random).encode())
    return [folder]


def read_with_hoikernels(folder):
    clips = read_clips(folder.name).clips
    return [person for c in clips for person in (c.joints, c.partner) if person is not None]


def read_with_plain_python(folder):
    """Converts only x, y and z, checks nothing, and neither ranks bodies nor fills gaps."""
    people = []
    for path in sorted(Path(folder.name).iterdir()):
        bodies = defaultdict(list)
        with path.open() as file:
            for _ in range(int(next(file))):
                for _ in range(int(next(file))):
                    values = bodies[next(file).split()[0]]
                    for _ in range(int(next(file))):
                        x, y, z = next(file).split()[:3]
                        values += float(x), float(y), float(z)
        people += [np.array(values, np.float32).reshape(-1, 25, 3) for values in bodies.values()]
    return people


def assert_equal(theirs, ours):
    assert all(torch.as_tensor(a).equal(b) for a, b in zip(theirs, ours, strict=True))


CONTENDERS = [
    Contender(name, lambda folder, read=read: lambda: read(folder), agree=assert_equal)
    for name, read in [(OURS, read_with_hoikernels), ("plain Python", read_with_plain_python)]
]
WORKLOADS = [
    Workload(
        f"NTU text, {CLIPS} clips of {who}",
        "cpu",
        functools.partial(synthetic_folder, n),
        CONTENDERS,
    )
    for n, who in [(1, "one person"), (2, "two people")]
]


@every_contender(WORKLOADS)
def test_readers(benchmark, workload, contender):
    measure(benchmark, workload, contender)


def read_official_vcoco(folder):
    return data.read_triplets(folder / "vcoco.json", folder / "coco.json")


def read_features(path):
    for scene in data.with_features(data.read_vcoco(path), path.parent).scenes:
        features_of(scene)


def read_tracker_output(folder):
    return data.read_videos(folder / "a.txt", labels=folder / "labels.csv", person_class=0)


# The peers. Each gets its package, and most only parse: they neither check what they read, nor sort
# it into clips, follow people or fill gaps.


def files_in(path, pattern):
    return sorted(path.glob(pattern)) if path.is_dir() else [path]


def read_csv(library, path):
    """With pandas or Polars."""
    return [library.read_csv(file) for file in files_in(path, "*.*")]


def loadtxt(numpy, path):
    tables = [file for file in files_in(path, "*.*") if file.name != "labels.csv"]
    return [numpy.loadtxt(file, delimiter=",", skiprows=1) for file in tables]


def load_arrays(numpy, path):
    return [numpy.load(file) for file in files_in(path, "*.npy")]


def load_json(json, path):
    return [json.loads(file.read_bytes()) for file in files_in(path, "*.json")]


def bvh_positions(pybvh, path):
    return pybvh.read_bvh_file(path).joint_positions()


def load_coco(pycocotools, folder):
    with contextlib.redirect_stdout(None):
        return pycocotools.COCO(folder / "coco.json"), load_json(json, folder / "vcoco.json")


def load_mat(scipy_io, path):
    return scipy_io.loadmat(path, variable_names=["list_action", "bbox_train"])


class Reader(NamedTuple):
    write: Callable  # (folder, size, random) -> the path to read
    usual: int
    unit: str
    read: Callable = read_clips
    peers: tuple = ()  # pairs of a module and a function


FRAME_LIBRARIES = ("pandas", read_csv), ("polars", read_csv)
TABLE_PEERS, JSON_PEERS = (*FRAME_LIBRARIES, ("numpy", loadtxt)), (("json", load_json),)
detections = functools.partial(files.hoi_json, rows=100, scored=True)
read_training_split = functools.partial(data.read_triplets, split="train")
READERS = {
    "MSR": Reader(files.msr_folder, 567, "clips"),
    "NTU": Reader(files.ntu_folder, 1000, "clips"),
    "HDM05": Reader(files.hdm05_clip, 5000, "frames"),
    "G3D": Reader(files.g3d_clip, 500, "frames"),
    "BVH": Reader(files.bvh_clip, 5000, "frames", peers=(("pybvh", bvh_positions),)),
    "keypoint tables": Reader(files.keypoint_tables, 200, "clips", peers=TABLE_PEERS),
    "long table": Reader(files.long_table, 200, "clips", peers=FRAME_LIBRARIES),
    "keypoint arrays": Reader(
        files.keypoint_arrays, 1000, "clips", peers=(("numpy", load_arrays),)
    ),
    "OpenPose": Reader(files.openpose_clip, 1000, "frames", peers=JSON_PEERS),
    "COCO results": Reader(files.coco_results, 5000, "frames", peers=JSON_PEERS),
    "archive": Reader(files.clip_archive, 2000, "clips"),
    "annotations": Reader(files.hoi_json, 10_000, "images", data.read_vcoco),
    "detections": Reader(detections, 5000, "images", data.read_triplets, JSON_PEERS),
    "official V-COCO": Reader(
        files.official_vcoco,
        5000,
        "images",
        read_official_vcoco,
        (("pycocotools.coco", load_coco),),
    ),
    "anno_bbox": Reader(
        files.anno_bbox, 4800, "images", read_training_split, (("scipy.io", load_mat),)
    ),
    "PPDM": Reader(files.ppdm_json, 38_000, "images", data.read_triplets, JSON_PEERS),
    "features": Reader(files.feature_folder, 1000, "images", read_features),
    "tracker output": Reader(
        files.tracker_output, 10_000, "frames", read_tracker_output, TABLE_PEERS
    ),
    "tracks": Reader(files.track_file, 120, "videos", data.read_videos),
    "CAD-120": Reader(files.cad120_folder, 120, "videos", data.read_videos),
    "photo": Reader(files.photo, 12, "megapixels", open_photo),
    "run": Reader(files.stored_run, 557, "clips", ActionRecognizer.load),
}


def cost_of(read, path, module=None):
    """Processor seconds, and how far the peak of resident memory rises, in MB."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    torch.set_num_threads(1)
    os.environ["POLARS_MAX_THREADS"] = "1"
    read = functools.partial(read, importlib.import_module(module)) if module else read
    before, start = peak(), time.process_time()
    read(path)
    return time.process_time() - start, peak() - before


@pytest.mark.parametrize("name", READERS)
def test_ten_times_the_usual_size(name, tmp_path, capsys):
    write, usual, unit, read, peers = READERS[name]
    # Each reading gets a new process, with no freed memory to use again.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["hoikernels.tasks", "pytest"])

    def least_cost(*arguments):
        costs = []
        while len(costs) < 3 and sum(seconds for seconds, _ in costs) < 3:
            with ProcessPoolExecutor(1, processes) as pool:
                costs.append(pool.submit(cost_of, *arguments).result())
        return min(costs)

    peaks, lines = [], [""]
    for size in usual, 10 * usual:
        (folder := tmp_path / str(size)).mkdir()
        path = write(folder, size, np.random.default_rng(0))
        stored = sum(file.stat().st_size for file in folder.rglob("*")) / 2**20
        seconds, peak = least_cost(read, path)
        peaks.append(peak)
        lines.append(f"{name}, {size} {unit} ({stored:.0f} MB): {seconds:.3f} s, {peak:.0f} MB")
        for module, peer in peers:
            if importlib.util.find_spec(module.partition(".")[0]):
                lines.append(
                    "  {}: {:.3f} s, {:.0f} MB".format(module, *least_cost(peer, path, module))
                )
            else:
                lines.append(f"  {module} is not installed")
        shutil.rmtree(folder)
    with capsys.disabled():
        print("\n".join(lines))
    assert peaks[1] < 15 * max(peaks[0], 10)
