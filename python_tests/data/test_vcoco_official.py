"""V-COCO's official files: annotations by id, with COCO's boxes."""

import json
import tarfile

import pytest
from sample_scenes import CAKE, CUTTER, IDLER, KNIFE, POINTER, STRANGER, official_vcoco

from hoikernels.data import SceneSet, read_triplets, read_vcoco
from hoikernels.data.scenes.annotations import scenes_of
from hoikernels.tasks import InteractionDetector, InteractionSettings

WORDS = "hoi", "evaluate", "vcoco.json", "found.json", "--coco=coco.json"


def box_of(key):
    return [10 * key, 0, 10 * key + 7, 19]


@pytest.fixture
def files():
    return official_vcoco()


def write(files, folder, *detections):
    """Detections are (person box, role, object box), best first."""
    people, actions, things = ([row[k] for row in detections] for k in range(3))
    entry = {"file_name": "7.jpg", "boxes_h": people, "boxes_o": things, "actions": actions}
    entry |= {"objects": [0] * len(actions), "scores": [-k for k in range(len(actions))]}
    found = {"classes": ["cut instr", "cut obj"], "objects": ["person"], "annotations": [entry]}
    for name, content in {**files, "found": found}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder / "vcoco.json", folder / "coco.json"


def test_each_role_is_a_class_and_boxes_are_cut_to_the_image(files, tmp_path):
    truth = read_triplets(*write(files, tmp_path))
    assert (truth.images, truth.actions) == (["7.jpg"], ["cut instr", "cut obj", "point instr"])
    assert truth.object_box.tolist() == [[0] * 4, box_of(CAKE), [220, 0, 224, 19]]
    assert truth.people.is_annotated.tolist() == [False, True, True, True]


def test_both_scenarios_with_and_without_point(files, run, tmp_path):
    cutter, cake = box_of(CUTTER), box_of(CAKE)
    write(files, tmp_path, (cutter, 0, cake), (cutter, 1, cake))
    scores = run(*WORDS, "--json")
    keys = [f"scenario_{k}{ending}" for ending in ("", "_with_point") for k in (1, 2)]
    assert [scores[key] for key in keys] == pytest.approx([50, 100, 100 / 3, 200 / 3])
    assert scores["metric"] == "V-COCO role mAP"


@pytest.mark.parametrize(("key", "score"), [(STRANGER, 50), (IDLER, 25), (0, 50)])
def test_the_unannotated_are_skipped_and_the_idle_are_not(key, score, files, run, tmp_path):
    """A box that overlaps nobody goes to COCO's first person, here the stranger."""
    write(files, tmp_path, (box_of(key), 0, None), (box_of(CUTTER), 0, None))
    assert run(*WORDS, "--json")["scenario_1"] == score


def test_a_run_is_matched_to_the_official_files_by_name(files, run, tmp_path):
    data = scenes_of(read_triplets(*write(files, tmp_path)))
    data = SceneSet(data.scenes, [*data.categories, "cup"], data.actions[::-1])
    InteractionDetector(InteractionSettings(epochs=1)).fit(data).save("run")
    assert "on the true boxes of 72 detections" in run(*WORDS[:3], "run", WORDS[4])


def test_every_box_of_coco_is_a_node(files, tmp_path):
    (scene,) = read_vcoco(*write(files, tmp_path)).scenes
    keys = (scene.boxes[:, 0] / 10).long()
    assert sorted(keys.tolist()) == [CUTTER, POINTER, IDLER, STRANGER, CAKE, KNIFE]
    assert keys[scene.interactions[:, :2]].tolist() == [[CUTTER, CAKE], [POINTER, KNIFE]]
    assert (keys[scene.objectless[:, 0]].tolist(), keys[scene.unannotated]) == ([CUTTER], STRANGER)


def test_training_from_the_official_files_reaches_full_role_ap(files, run, tmp_path):
    """COCO's images come in two files. One role in three has no object."""
    write(files | {"other": files["coco"] | {"images": []}}, tmp_path)
    coco = "--coco=other.json", "--coco=coco.json"
    plain = (f"--set={name}=0" for name in ("bystanders", "jitter", "dropout"))
    run("hoi", "train", "vcoco.json", *coco, "--epochs=60", "--set=members=1", *plain, "--out=run")
    scores = run(*WORDS[:3], "run", *coco, "--json", "--per-class")
    assert scores["metric"] == "V-COCO role mAP on the true boxes"
    assert scores["classes"][0] == {
        "class": "cut instr",
        "positives": 1,
        "scenario_1": 100,
        "scenario_2": 100,
    }


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda f: f["coco"]["images"].pop(), "coco.json: lacks 1 of V-COCO's 1 images, such as 7"),
        (lambda f: f["coco"]["annotations"].pop(), "coco.json: has no object 22"),
        (lambda f: f["coco"]["annotations"][1].update(area=0), "has no person 11"),
        (lambda f: f["coco"]["annotations"][1].update(bbox=[1]), "number 1: bbox: expected"),
        (lambda f: f["coco"]["categories"].pop(), "category_id: 61 is not among"),
        (lambda f: f["vcoco"][1]["role_object_id"].pop(), "cut: role_object_id: expected 9"),
        (lambda f: f["vcoco"][1].update(label=[1, 2, 0]), "label: expected only 0 and 1"),
        (lambda f: f.update(vcoco=f["coco"]), "goes only with V-COCO's official annotations"),
    ],
)
def test_bad_files_are_named(damage, complaint, files, run, tmp_path):
    damage(files)
    write(files, tmp_path)
    assert complaint in run(*WORDS)


def test_the_official_files_ask_for_cocos(files, run, tmp_path):
    write(files, tmp_path)
    assert "with --coco" in run(*WORDS[:-1])


def test_the_official_scripts_figures(real_data, run, tmp_path):
    with tarfile.open(real_data / "hoi/vcoco_official.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    names = "vcoco_val", "detections", "instances"
    truth, found, coco = (f"vcoco_official/{name}.json" for name in names)
    scores = run("hoi", "evaluate", truth, found, "--coco", coco, "--json")
    expected = {"scenario_1": 37.621, "scenario_2": 43.955}
    expected |= {"scenario_1_with_point": 36.560, "scenario_2_with_point": 42.757}
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=5e-4)
