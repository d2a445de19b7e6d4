import tarfile

from sample_clips import write_archive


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


def test_msr_action3d(run, real_data, tmp_path):
    with tarfile.open(real_data / "skeletons" / "msr_action3d.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name.split("/")[-1]).write_bytes(archive.extractfile(member).read())
    result = run("actions", "train", ".", "--train-subjects", "1,3,5,7,9", "--json")
    assert (result["train_clips"] + result["test_clips"], result["filled_clips"]) == (557, 13)
    assert result["accuracy"] >= 75
