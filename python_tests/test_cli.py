import json
import sys
import tarfile

import pytest
from sample_files import write_archive, write_vcoco

from hoikernels import cli
from hoikernels.tasks import InteractionDetector


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in a scratch folder. Gives its output, or its error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(*words):
        monkeypatch.setattr(sys, "argv", ["hoikernels", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        output = capsys.readouterr().out
        return stop.value.code or (json.loads(output) if "--json" in words else output)

    return run_command


def test_info(run):
    facts = run("info", "--json")
    assert facts["instruction_set"] in facts["supported_instruction_sets"]
    assert facts["torch"] in run("info")
    assert "expected one of auto, cpu" in run("info", "--device", "abacus")


def test_demo_finds_things_and_draws_them(run, tmp_path):
    result = run("demo", "--json")
    assert result["hoi"]["map"] > 90
    assert result["hoi"]["found"]
    assert result["actions"]["accuracy"] > 90
    for part in ("hoi", "actions"):
        assert (tmp_path / result[part]["picture"]).read_bytes().startswith(b"\x89PNG")


def test_actions_train_then_predict(run, tmp_path):
    archive = write_archive(tmp_path / "clips.npz")
    result = run("actions", "train", archive, "--train-subjects", "1", "--out", "run", "--json")
    assert (result["train_clips"], result["test_clips"]) == (12, 12)
    assert result["accuracy"] > 80
    assert "already exists" in run("actions", "train", archive, "--out", "run")
    unlabelled = write_archive(tmp_path / "new.npz", labels=None, subjects=None)
    assert run("actions", "predict", "run", unlabelled).startswith("new.npz[0]\twave\n")
    assert "has no label" in run("actions", "train", unlabelled)
    assert "no such file" in run("actions", "train", "missing")


def test_hoi_train_stores_a_run(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 20)
    assert "Pair mAP" in run("hoi", "train", path, "--test", path, "--epochs", 2, "--out", "run")
    assert InteractionDetector.load("run").settings.epochs == 2


def test_msr_action3d(run, real_data, tmp_path):
    with tarfile.open(real_data / "skeletons" / "msr_action3d.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name.split("/")[-1]).write_bytes(archive.extractfile(member).read())
    result = run("actions", "train", ".", "--train-subjects", "1,3,5,7,9", "--json")
    assert (result["train_clips"] + result["test_clips"], result["filled_clips"]) == (557, 13)
    assert result["accuracy"] >= 75


def test_vcoco(run, real_data):
    train, test = (
        real_data / f"hoi/vcoco/instances_vcoco_{part}.json" for part in ("trainval", "test")
    )
    assert run("hoi", "train", train, "--test", test, "--json")["map"] >= 85
