import json
import subprocess
import sys
import tarfile

import pytest
import torch
from sample_clips import write_archive
from torch.testing import assert_close

from hoikernels.tasks import ActionRecognizer
from hoikernels.training.checkpoints import Checkpoint

QUICK = "--frames", "8", "--epochs", "3"


@pytest.fixture
def archive(tmp_path):
    return write_archive(tmp_path / "clips.npz", splits=[[1], [2]])


def weights(folder):
    return ActionRecognizer.load(folder).model.network.state_dict()


def test_train_then_predict_and_cluster(run, archive, tmp_path):
    options = "--train-subjects", "1", "--out", "run", "--pictures", "run/drawn", *QUICK, "--json"
    result = run("actions", "train", archive, *options)
    assert (result["train_clips"], result["test_clips"]) == (12, 12)
    assert result["accuracy"] > 80
    assert [path.read_bytes()[1:4] for path in (tmp_path / "run/drawn").iterdir()] == [b"PNG"] * 3
    assert "already exists" in run("actions", "train", archive, "--out", "run")

    unlabelled = write_archive(tmp_path / "new.npz", labels=None, subjects=None)
    assert run("actions", "predict", "run", unlabelled).startswith("new.npz[0]\twave\t")
    first = run("actions", "predict", "run", unlabelled, "--json")["predictions"][0]
    assert 50 < first["confidence"] <= 100
    assert [near["clip"] for near in first["nearest"][:2]] == ["training clip 0", "training clip 1"]
    assert "has no label" in run("actions", "train", unlabelled)

    found = run("actions", "cluster", unlabelled, "--largest", "4", "--pictures", "graph", "--json")
    kinds = {
        (entry["cluster"], index % 12 // 2) for index, entry in enumerate(found["assignments"])
    }
    assert 6 <= found["clusters"] == len(kinds) <= 8  # no cluster mixes two actions
    assert (tmp_path / "graph" / "neighbours.png").exists()
    assert len(run("actions", "cluster", unlabelled, "--run", "run").splitlines()) == 24


def test_all_standard_splits(run, archive):
    result = run("actions", "train", archive, "--split", "all", "--mirror", *QUICK, "--json")
    assert list(result["splits"]) == ["1", "2"]
    assert result["accuracy"] == sum(result["splits"].values()) / 2 > 80


def test_the_ablation(run, archive):
    scores = run("actions", "ablation", archive, "--split", "1", *QUICK, "--json")["accuracy"]
    assert list(scores) == ["joints", "stretch", "logmap", "rolling", "rolling_graph", "default"]
    assert min(scores.values()) > 50


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train missing", "no such file"),
        ("train clips.npz --split 3", "the splits are 1, 2"),
        ("train clips.npz --split 1 --train-subjects 1", "got both"),
        ("train clips.npz --split all --out run", "name one split"),
        ("train clips.npz --folds 0 --pictures drawn", "shows the scored clips"),
        ("train clips.npz --folds 1", "expected at least 2"),
        ("train clips.npz --folds 3", "no more than the subjects"),
        ("train clips.npz --folds 2 --split 1", "parts the clips itself"),
        ("train clips.npz --preset best", "paper-g3d"),
        ("train clips.npz --mirror-labels wave", "expected pairs"),
        ("train clips.npz --mirror-labels wave=nod", "has the label nod"),
        ("ablation clips.npz", "no clips are left to score"),
    ],
)
def test_bad_options_are_explained(run, archive, words, message):
    assert message in run("actions", *words.split())


@pytest.mark.parametrize("preset", ["default", "paper-g3d"])
def test_an_interrupted_training_resumes_to_the_same_weights(
    run, archive, tmp_path, monkeypatch, preset
):
    command = "actions", "train", archive, "--preset", preset, "--folds=0", *QUICK
    run(*command, "--out", "whole")
    save, saved = Checkpoint.save, []

    def save_then_stop_once(self, model, optimizer, epochs):
        save(self, model, optimizer, epochs)
        saved.append(epochs)
        if len(saved) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_stop_once)
    run(*command, "--out", "broken")
    assert "is not a checkpoint of this" in run(*command, "--out", "broken", "--seed", "1")
    run(*command, "--out", "broken")
    assert saved == [1, 2, 3]
    assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)
    assert not list(tmp_path.glob("*.checkpoint"))


def test_two_processes_train_one_run(archive, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = ["-m", "hoikernels", "actions", "train", archive, "--split", "1", *QUICK, "--json"]
    command += [
        "--set=cluster_names=true",
        "--set=keep_clips=true",
        "--mirror",
        "--device",
        "cpu",
        "--out",
        tmp_path / "run",
    ]
    write_archive(archive, subjects=[1] * 18 + [2] * 6, splits=[[1]])  # enough for two episodes
    done = subprocess.run([*launch, *command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["accuracy"] > 80
    moved = weights(tmp_path / "run")["encoder.pair_bias"]
    assert torch.count_nonzero(moved) > 0

    # Each process made a part of the neighbours, of the links and of the ridge's sums.
    model = ActionRecognizer.load(tmp_path / "run").model
    shared, graph = model.landmarks.ridge.weight.clone(), [model.neighbours + 0, model.votes + 0]
    model.fit()
    assert_close([model.neighbours, model.votes], graph)
    assert_close(model.landmarks.ridge.weight, shared, rtol=0, atol=1e-2)


def test_msr_action3d(run, real_data, tmp_path):
    with tarfile.open(real_data / "skeletons" / "msr_action3d.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name.split("/")[-1]).write_bytes(archive.extractfile(member).read())
    result = run("actions", "train", ".", "--train-subjects", "1,3,5,7,9", "--json")
    assert (result["train_clips"] + result["test_clips"], result["filled_clips"]) == (557, 13)
    assert result["accuracy"] >= 88


def test_utkinect(run, real_data):
    result = run("actions", "train", real_data / "skeletons/utkinect.npz", "--split", "1", "--json")
    assert result["accuracy"] >= 97


def test_any_setting_can_be_changed(run, tmp_path):
    changes = "pooling=null", "radius=3", "augment=False", "mirror_tolerance=1", "epochs=1"
    archive = write_archive(tmp_path / "clips.npz")
    run("actions", "train", archive, "--out=run", *(f"--set={change}" for change in changes))
    found = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert [found[change.split("=")[0]] for change in changes] == [None, 3, False, 1.0, 1]
