"""A full disk or a kill during saving leaves what was there whole, and damage is found later."""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim import AdamW

from hoikernels import data, jobs
from hoikernels._support import saving
from hoikernels._support.hashing import digest_of
from hoikernels.data.scenes.feature_files import write_features
from hoikernels.data.skeletons.skeleton import KINECT
from hoikernels.jobs.matrix_file import MatrixFile
from hoikernels.training.checkpoints import Checkpoint
from hoikernels.training.runs import Format, Run, read_run, save_run

FORM = Format("test", 1, dict)
SERIES = torch.arange(120.0).view(20, 6, 1)

# Each of these writes to `path`, and what it writes depends on `value` alone.


def run(path, value):
    save_run(path, FORM, Run({}, {"weight": torch.full((500,), value)}))


def checkpoint(path, value):
    model = torch.nn.Linear(500, 1, bias=False)
    torch.nn.init.constant_(model.weight, value)
    Checkpoint(path, "job").save(model, AdamW([model.weight], 0), 1)


def archive(path, value):
    clips = [data.Clip("a", torch.full((9, 20, 3), value))]
    data.write_archive(path, data.ClipSet(KINECT, clips))


def features(path, value):
    nodes = data.Features(torch.full((1, 500), value))
    write_features(path, data.Scene("a", torch.ones(1, 4), torch.tensor([0]), features=nodes), "p")


def detections(path, value):
    rows, boxes = np.zeros(20, int), np.full((20, 4), value)
    data.write_triplets(path, data.Triplets(["a"], ["person"], ["hold"], *[rows] * 3, boxes, boxes))


def matrix(path, value):
    file = MatrixFile(path, (2, 250), np.dtype("f4"), "job", 2)
    for block, is_done in enumerate(file.start()):
        if not is_done:
            file.write(block, [(block, 0, np.full((1, 250), value, "f4"))])
    file.finish()


REPLACING = checkpoint, features, detections
every_writer = pytest.mark.parametrize("write", [run, archive, matrix, *REPLACING])


def content_of(path):
    if path.is_dir():
        return {file.name: content_of(file) for file in path.iterdir()}
    return sorted(path.read_bytes()) if path.exists() else None  # safetensors' order varies


def start_afresh(write, path):
    """With an earlier file, for the writers that replace one."""
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir()
    if write in REPLACING:
        write(path, 1.0)
    return content_of(path.parent)


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@every_writer
@pytest.mark.parametrize("size", [0, 100, 1000])
def test_a_full_disk_is_named_and_changes_nothing(write, size, tmp_path):
    write(path := tmp_path / "out/a.npz", 2.0)  # so that no import meets the limit
    before = start_afresh(write, path)
    with pytest.raises(OSError, match=r"cannot write .*/a\.npz") as caught, room_for(size):
        write(path, 2.0)
    assert caught.value.errno == errno.EFBIG
    assert content_of(path.parent) == before


def is_killed(write, path, step):
    """Writes in a child process, which is killed before so many calls that change the disk."""
    if not (child := os.fork()):
        changes = {"open", "mkdir", "flush", "fsync", "replace", "rename", "unlink"}
        steps = itertools.count()

        def count(frame, event, function):
            if event == "c_call" and function.__name__ in changes and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(count)
            write(path, 2.0)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@every_writer
def test_a_kill_at_any_step_leaves_the_old_or_the_new_and_the_next_save_tidies(write, tmp_path):
    write(path := tmp_path / "out/a.npz", 2.0)
    new = content_of(path)
    for step in itertools.count():
        old = start_afresh(write, path).get(path.name)
        if not is_killed(write, path, step):
            break
        assert content_of(path) in (old, new)
        if write in REPLACING or not path.exists():
            write(path, 2.0)
        assert content_of(path) == new and not [*path.parent.glob(".*")]
    assert step > 5 and content_of(path.parent) == {path.name: new}


def test_writers_of_one_name_take_turns(tmp_path):
    def write(letter):
        for _ in range(20):
            saving.write_file(tmp_path / "a", letter * 10_000)
            seen.add((tmp_path / "a").read_bytes())
        finished.append(letter)

    seen, finished, letters = set(), [], (b"x", b"y", b"z")
    threads = [threading.Thread(target=write, args=[letter]) for letter in letters]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert len(finished) == 3 and seen <= {letter * 10_000 for letter in letters}
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError), saving.creating(tmp_path / "a"):
        (tmp_path / "a").write_text("theirs")
    assert content_of(tmp_path) == {"a": sorted(b"theirs")}


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))


def test_damaged_values_in_a_run_or_a_checkpoint_are_found(tmp_path):
    run(tmp_path / "run", 2.0)
    zero_the_end(tmp_path / "run/tensors.safetensors")
    complaint = r"run: tensors\.safetensors: damaged"
    with pytest.raises(ValueError, match=complaint):
        read_run(tmp_path / "run", FORM)
    checkpoint(path := tmp_path / "a.checkpoint", 2.0)
    model = torch.nn.Linear(500, 1, bias=False)
    for damage in zero_the_end, lambda path: os.truncate(path, 99), lambda p: os.truncate(p, 0):
        damage(path)
        with pytest.raises(FileExistsError, match=r"a\.checkpoint: damaged.*remove it"):
            Checkpoint(path, "job").restore(model, AdamW([model.weight], 0))


@pytest.mark.parametrize(
    ("ending", "damage"),
    [
        ("progress", lambda content: content[:-1]),
        ("progress", lambda content: content + b"\n"),
        ("progress", lambda content: content[:-1] + b" "),
        ("partial", lambda content: content[:-1]),
        ("partial", lambda content: bytes(len(content))),
    ],
)
def test_a_damaged_dtw_job_is_not_resumed(ending, damage, tmp_path):
    MatrixFile(tmp_path / "a", (2, 250), np.dtype("f4"), "job", 2).start()
    path = tmp_path / f"a.{ending}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.{ending}: .*damaged"):
        matrix(tmp_path / "a", 2.0)


def test_fingerprints_in_stored_files_stay_what_they_were(tmp_path, monkeypatch):
    assert digest_of(["a", SERIES, None], shapes=True).startswith("5f8314d6e2de9295")
    monkeypatch.setattr(Path, "unlink", lambda *_, **__: None)
    jobs.dtw_matrix(SERIES, out=tmp_path / "a.npy", block_size=5, progress=False)
    assert b'"job": "3fbb4bf8f6488819' in (tmp_path / "a.npy.progress").read_bytes()
