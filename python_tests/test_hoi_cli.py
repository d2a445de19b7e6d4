from dataclasses import replace

import numpy as np
import pytest
import torch
from sample_scenes import write_vcoco

from hoikernels.data import Scene, SceneSet, read_triplets, read_vcoco, write_triplets
from hoikernels.tasks import InteractionDetector
from hoikernels.tasks.ablations import IMAGE_ABLATIONS


def test_hoi_train_stores_a_run_that_evaluate_scores(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 60)
    words = "hoi", "train", path, "--epochs=6", "--set", "batch-size=8", "--out", "run"
    assert "Pair mAP" in run(*words, "--test", path)
    assert InteractionDetector.load("run").settings.epochs == 6
    assert "already exists" in run(*words)
    assert run("hoi", "evaluate", path, "run", "--json")["scenario_1"] > 30


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("depth=2", "--set: expected one of width, rounds"),
        ("rounds=many", "--set rounds=many: expected a whole number"),
        ("rounds=0", "rounds: expected 1 to 1000, got 0"),
        ("structure=tree", "structure: expected one of"),
    ],
)
def test_a_bad_setting_is_named(change, complaint, run):
    assert complaint in run("hoi", "train", "a.json", "--set", change)


def test_evaluate_reads_a_file_of_detections(run, tmp_path):
    path = write_vcoco(tmp_path / "truth.json", 10)
    truth = read_triplets(path)
    write_triplets("found.json", replace(truth, score=np.ones(len(truth.image))))
    assert "scenario 2  100.00" in run("hoi", "evaluate", path, "found.json")
    assert "truth.json: expected detections" in run("hoi", "evaluate", path, path)


def test_one_command_gives_the_ablation_table(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 10)
    table = run("hoi", "ablation", path, "--test", path, "--epochs=2").splitlines()[1:]
    rows = dict(line.rsplit(None, 1) for line in table)
    assert [*rows] == [*IMAGE_ABLATIONS]
    assert len(set(rows.values())) > len(rows) / 2


def test_users_own_feature_files(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 4)
    (tmp_path / "own").mkdir()
    for scene in read_vcoco(path).scenes:
        count = len(scene.boxes)
        arrays = {"nodes": np.eye(count, 3), "edges": np.ones((count, count, 2))}
        np.savez(f"own/{scene.name}", boxes=scene.boxes, categories=scene.categories, **arrays)
    words = "hoi", "train", path, "--test", path, "--features=own", "--epochs=1"
    assert run(*words, "--out=run", "--json")["map"] > 0
    assert InteractionDetector.load("run").feature_widths == (3, 2)
    assert "your own features" in run("hoi", "detect", "run", "photo.jpg")
    (tmp_path / "own/synthetic 2.npz").unlink()
    assert "no such file, for the image synthetic 2" in run(*words)


def test_vcoco(run, real_data, tmp_path):
    train, test = (
        real_data / f"hoi/vcoco/instances_vcoco_{part}.json" for part in ("trainval", "test")
    )
    assert run("hoi", "train", train, "--test", test, "--out=run", "--json")["map"] >= 88

    # The boxes that DETR finds in a test photo, where a person cuts a cake and ignores a sink.
    detector = InteractionDetector.load("run")
    boxes = [[387, 2, 640, 475], [238, 408, 449, 447], [310, 168, 363, 209], [1, 316, 411, 477]]
    kinds = [detector.categories.index(name) for name in ("person", "knife", "sink", "cake")]
    scene = Scene("", torch.tensor(boxes).float(), torch.tensor(kinds))
    (parsed,) = detector.predict(SceneSet([scene], detector.categories, detector.actions))
    assert (parsed.adjacency[0] > 0.5).tolist() == [False, True, False, True]


def test_a_test_image_never_gets_the_features_of_its_namesake_in_training(run, tmp_path):
    write_vcoco(tmp_path / "train.json", file_name="a.jpg")
    for count, name in (3, "test/a.jpg"), (2, "a.jpg"):
        write_vcoco(tmp_path / "test.json", count, file_name=name)
        assert "would share" in run(
            "hoi", "train", "train.json", "--test=test.json", "--features=."
        )
