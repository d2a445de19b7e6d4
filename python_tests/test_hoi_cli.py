from sample_scenes import write_vcoco

from hoikernels.tasks import InteractionDetector


def test_hoi_train_stores_a_run(run, tmp_path):
    path = write_vcoco(tmp_path / "scenes.json", 20)
    assert "Pair mAP" in run("hoi", "train", path, "--test", path, "--epochs", 2, "--out", "run")
    assert InteractionDetector.load("run").settings.epochs == 2


def test_vcoco(run, real_data):
    train, test = (
        real_data / f"hoi/vcoco/instances_vcoco_{part}.json" for part in ("trainval", "test")
    )
    assert run("hoi", "train", train, "--test", test, "--json")["map"] >= 85
