"""The shared training loop: resuming, and several processes."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from sample_scenes import write_vcoco
from torch.testing import assert_close

from hoikernels.cli.training_run import training
from hoikernels.tasks import InteractionDetector
from hoikernels.training.loop import seeded, shuffled, train


@dataclass(frozen=True)
class Schedule:
    epochs: int = 4
    learning_rate: float = 0.1
    weight_decay: float = 0.0
    seed: int = 0


def fit_line(schedule, checkpoint=None, dropout=0.5, fail_at=None, scale=1.0):
    """Batches of 4 and 1, so that one of two processes sometimes gets nothing."""
    with seeded(torch.device("cpu"), 0):
        model = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(3, 1)).double()
        rows, steps = scale * torch.randn(5, 3).double(), []

    def loss(chosen):
        steps.append(len(chosen))
        if len(steps) == fail_at:
            raise KeyboardInterrupt
        return (model(torch.stack(chosen)) - 1).square().mean()

    def batches():
        order = shuffled(rows)
        return order[:4], order[4:]

    train(model, schedule, batches, loss, [rows], checkpoint)
    return model[1].weight.tolist(), len(steps)


def test_a_resumed_training_ends_where_an_unbroken_one_does(tmp_path):
    path = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        fit_line(Schedule(), path, fail_at=6)
    kept = path.read_bytes()
    for other in {"schedule": Schedule(seed=1)}, {"schedule": Schedule(), "scale": 2}:
        with pytest.raises(FileExistsError, match="not a checkpoint of this data and these"):
            fit_line(checkpoint=path, **other)
    assert path.read_bytes() == kept
    assert fit_line(Schedule(), path) == (fit_line(Schedule())[0], 4)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        fit_line(Schedule(), path, fail_at=3)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        fit_line(Schedule(), path)
    assert [*tmp_path.iterdir()] == [path]
    assert fit_line(Schedule(), path)[1] == 6


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(ValueError, match="the loss became nan in epoch 1"):
        fit_line(replace(Schedule(), learning_rate=torch.inf))


def test_the_command_resumes_after_a_kill(run, tmp_path):
    words = ["hoi", "train", write_vcoco(tmp_path / "a.json", 20), "--epochs=40", "--device=cpu"]
    words.append("--set=members=1")
    command = [sys.executable, "-m", "hoikernels", *words, "--out", "killed"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed.checkpoint").exists():
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "killed").exists()
    assert "not a checkpoint of this data" in run(*words, "--seed=1", "--out", "killed")
    for name in "killed", "unbroken":
        assert "Stored in" in run(*words, "--out", name)
    assert_close(*(InteractionDetector.load(n).model.state_dict() for n in ("killed", "unbroken")))
    assert not (tmp_path / "killed.checkpoint").exists()


@pytest.mark.parametrize("task", ["actions", "hoi", "video"])
def test_a_second_command_with_the_same_out_is_refused_before_it_reads(run, tmp_path, task):
    command = task, "train", "missing", "--out", tmp_path / "runs/../runs/one"
    with training(Path("runs/one"), device="cpu"):
        for _ in range(2):  # a refusal leaves the first command's lock in place
            assert "another command is already making it" in run(*command)
    assert not list((tmp_path / "runs").iterdir())
    (tmp_path / "runs/.one.lock").touch()  # as a kill leaves it
    assert "missing" in run(*command)


def test_two_processes_under_torchrun(tmp_path):
    data = write_vcoco(tmp_path / "a.json", 120)
    test = write_vcoco(tmp_path / "b.json", 60, seed=1)
    words = ["hoi", "train", data, "--test", test, "--epochs=6", "--set=batch_size=12"]
    words.append("--set=members=1")
    launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, "-m", *launcher, "--nproc-per-node=2", __file__, *words, "--out=run"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["map"] > 60
    assert InteractionDetector.load(tmp_path / "run").settings.batch_size == 12
    alone = fit_line(Schedule(), dropout=0)[0]
    for rank in 0, 1:
        assert_close(json.loads((tmp_path / f"{rank}.json").read_text()), alone, rtol=0, atol=1e-9)


if __name__ == "__main__":
    from hoikernels import cli
    from hoikernels._support import processes

    with processes.launched(torch.device("cpu")):
        weights = fit_line(Schedule(), dropout=0)[0]
        Path(f"{processes.rank()}.json").write_text(json.dumps(weights))
        sys.argv += ["--json", "--device=cpu"]
        cli.main()
