import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from sample_scenes import write_vcoco

from hoikernels.data import Scene, SceneSet, read_triplets, read_vcoco, write_triplets
from hoikernels.tasks import InteractionDetector
from hoikernels.tasks.hoi.settings import ABLATIONS


def test_hoi_train_stores_a_run_that_evaluate_scores(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 60)
    words = (
        "hoi",
        "train",
        path,
        "--epochs=6",
        "--set",
        "batch-size=8",
        "--set=members=1",
        "--out",
        "run",
    )
    assert "Pair mAP" in run(*words, "--test", write_vcoco(tmp_path / "test.json", seed=1))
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
        ("form=best", "form: expected one of"),
    ],
)
def test_a_bad_setting_is_named(change, complaint, run):
    assert complaint in run("hoi", "train", "a.json", "--set", change)


def test_evaluate_reads_a_file_of_detections(run, tmp_path):
    path = write_vcoco(tmp_path / "truth.json", 10)
    truth = read_triplets(path)
    write_triplets("found.json", replace(truth, score=np.ones(len(truth.image))))
    assert "scenario 2  100.00" in run("hoi", "evaluate", path, "found.json")
    assert "--features needs a run" in run("hoi", "evaluate", path, "found.json", "--features=.")
    assert "truth.json: expected detections" in run("hoi", "evaluate", path, path)


def test_one_command_gives_the_ablation_table(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 10)
    test = write_vcoco(tmp_path / "test.json", 10, seed=1)
    table = run("hoi", "ablation", path, "--test", test, "--epochs=2").splitlines()[1:]
    rows = dict(line.rsplit(None, 1) for line in table)
    assert [*rows] == [*ABLATIONS]
    assert len(set(rows.values())) > len(rows) / 2


def test_users_own_feature_files(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 4)
    (tmp_path / "own").mkdir()
    test = write_vcoco(tmp_path / "test.json", 4, seed=1)
    for scene in read_vcoco(path).scenes + read_vcoco(test).scenes:
        count = len(scene.boxes)
        arrays = {"nodes": np.eye(count, 3), "edges": np.ones((count, count, 2))}
        np.savez(f"own/{scene.name}", boxes=scene.boxes, categories=scene.categories, **arrays)
    words = "hoi", "train", path, "--test", test, "--features=own", "--epochs=1"
    assert run(*words, "--out=run", "--json")["map"] > 0
    assert InteractionDetector.load("run").feature_widths == (3, 2)
    assert "your own features" in run("hoi", "detect", "run", "photo.jpg")
    (tmp_path / "own/synthetic 2.npz").unlink()
    assert "no such file, for the image synthetic 2" in run(*words)


def test_vcoco(run, real_data, tmp_path):
    train, test = (
        real_data / f"hoi/vcoco/instances_vcoco_{part}.json" for part in ("trainval", "test")
    )
    quick = "--set=members=1", "--epochs=20"
    assert run("hoi", "train", train, "--test", test, *quick, "--out=run", "--json")["map"] >= 88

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


def test_truth_with_an_object_in_every_entry_never_gives_role_map(run, tmp_path):
    truth = read_triplets(write_vcoco(tmp_path / "truth.json"))
    write_triplets("found.json", replace(truth, score=np.ones(len(truth.image))))
    words = "hoi", "evaluate", "truth.json", "found.json"
    assert "role" not in run(*words).lower()
    assert run(*words, "--json")["metric"] == "Triplet mAP"
    assert "about 20 points above the official one" in run.notes
    truth.object_box[0] = 0
    write_triplets("truth.json", truth)
    assert "role mAP" in run(*words)
    run("hoi", "train", "truth.json", "--epochs=1", "--set=form=paper")
    assert "entries with no object (1)" in run.notes


@pytest.mark.parametrize("command", ["train", "ablation"])
def test_images_that_are_trained_on_are_never_scored(command, run, tmp_path):
    words = "hoi", command, write_vcoco(tmp_path / "a.json"), "--epochs=1", "--test"
    assert "3 of 3 test images overlap" in run(*words, "a.json")
    write_vcoco(tmp_path / "b.json", seed=1, file_name="Synthetic 1")
    assert "1 of 3 test images overlap the training images: 'Synthetic 1'" in run(*words, "b.json")
    write_vcoco(tmp_path / "b.json", 1, file_name="copy.jpg")
    assert "'copy.jpg' has the very boxes and interactions of 'synthetic 0'" in run(
        *words, "b.json"
    )


def test_images_with_no_names_overlap_only_by_their_contents(run, tmp_path):
    for seed in 0, 1:
        content = json.loads(write_vcoco(path := tmp_path / f"{seed}.json", seed=seed).read_text())
        for entry in content["annotations"]:
            del entry["file_name"]
        path.write_text(json.dumps(content))
    words = "hoi", "train", "0.json", "--epochs=1", "--test"
    assert "Pair mAP" in run(*words, "1.json")
    assert "3 of 3 test images overlap" in run(*words, "0.json")
