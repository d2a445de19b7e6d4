"""HICO-DET's anno_bbox.mat, and the JSON of PPDM and QPIC."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sample_scenes import ppdm_image, write_anno_bbox
from scipy.io import savemat

from hoikernels.data import read_hico_det, read_triplets, read_vcoco, write_triplets
from hoikernels.data.scenes.class_names import COCO_CATEGORIES, HICO_DET_CLASSES
from hoikernels.tasks import evaluate

RIDER, GROOM, HORSE, FOAL = [1, 1, 10, 20], [41, 1, 50, 20], [1, 21, 40, 40], [61, 21, 70, 40]
CLASSES = [("horse", "ride"), ("horse", "feed"), ("cup", "hold")]
RIDE, FEED = 77, 27  # among HICO-DET's verbs


@pytest.fixture
def mat(tmp_path):
    train = {
        f"train {k}.jpg": {0: [(RIDER, HORSE)], 1: [(GROOM, FOAL)] * (k > 0)} for k in range(10)
    }
    test = {
        "a.jpg": {1: [(RIDER, HORSE), (GROOM, FOAL)], 0: [(RIDER, HORSE)]},
        "unseen horse.jpg": {1: []},
        "no horse.jpg": {2: [(RIDER, FOAL)]},
        "nothing.jpg": {},
    }
    return write_anno_bbox(tmp_path / "anno_bbox.MAT", CLASSES, train=train, test=test)


def rows_of(triplets):
    columns = triplets.image, triplets.action, triplets.category
    boxes = triplets.person_box.tolist(), triplets.object_box.tolist()
    return [
        (triplets.images[image], triplets.actions[action], triplets.categories[category], *pair)
        for image, action, category, *pair in zip(*columns, *boxes, strict=True)
    ]


def test_anno_bbox_holds_both_splits(mat):
    test = read_triplets(mat)
    assert rows_of(test)[1] == ("a.jpg", "feed", "horse", [40, 0, 50, 20], [60, 20, 70, 40])
    assert (len(test.images), len(test.image)) == (4, 4)
    assert test.classes.rare.tolist() == [False, True, True]
    assert len(read_hico_det(mat, "train").scenes) == 10
    with pytest.raises(ValueError, match=r"split: expected one of \['train', 'test'\]"):
        read_hico_det(mat)


def test_known_object_counts_an_object_that_nobody_could_box(mat, run):
    """Three riders are found: where there is no horse, where it is invisible, and the true one."""
    truth = read_triplets(mat)
    riding = {key: getattr(truth, key)[[2] * 3] for key in ("category", "action")}
    riding |= {key: getattr(truth, key)[[2] * 3] for key in ("person_box", "object_box")}
    found = replace(truth, **riding, image=np.arange(3), score=np.arange(3.0))
    assert evaluate(truth, found)["non_rare"] == pytest.approx(1 / 3)
    assert evaluate(truth, found, known_object=True)["non_rare"] == pytest.approx(1 / 2)
    write_triplets("found.json", found)
    assert run("hoi", "evaluate", mat, "found.json", "--json")["known_object_non_rare"] == 50
    lines = run("hoi", "evaluate", mat, "found.json", "--per-class").splitlines()
    assert lines[-4:-2] == [
        "class\tpositives\tdefault\tknown_object",
        "ride horse\t1\t33.33\t50.00",
    ]


def test_one_file_trains_and_tests(mat, run):
    found = run("hoi", "train", mat, "--test", mat, "--epochs=1", "--out=run", "--json")
    assert (found["train_images"], found["test_images"]) == (10, 4)
    assert "HICO-DET mAP on the true boxes" in run("hoi", "evaluate", mat, "run")


def test_structs_may_lie_in_cells_as_scipy_saves_lists(mat):
    box = {"x1": 1.0, "x2": 5, "y1": 2, "y2": 7}
    label = {"id": 1, "invis": False, "bboxhuman": [box], "bboxobject": box, "connection": [[1, 1]]}
    images = [{"filename": "é.jpg", "hoi": [label]}, {"filename": "b.jpg", "hoi": []}]
    classes = [{"nname": "horse", "vname": "ride"}]
    savemat(mat, {"list_action": classes, "bbox_train": [], "bbox_test": images}, appendmat=False)
    assert rows_of(read_triplets(mat)) == [("é.jpg", "ride", "horse", *[[0, 1, 5, 7]] * 2)]


def test_other_matlab_files_are_named(mat):
    whole = mat.read_bytes()
    for write, complaint in (
        (lambda: mat.write_bytes(whole[:-20]), "not a whole MATLAB file"),
        (lambda: savemat(mat, {"list_action": 1}), "has no variable 'bbox_test'"),
        (
            lambda: write_anno_bbox(mat, CLASSES, train={"a": {3: [(RIDER, FOAL)]}}, test={}),
            "bbox_train: id: .* got 4",
        ),
        (
            lambda: write_anno_bbox(
                mat, CLASSES, train={}, test={"a": {0: [([9, 1, 2, 2], FOAL)]}}
            ),
            "image a: boxes_h: .* x1 <= x2",
        ),
    ):
        write()
        with pytest.raises(ValueError, match=f"anno_bbox.MAT: {complaint}"):
            read_triplets(mat)


def written(folder, *images):
    (path := folder / "a.json").write_text(json.dumps(images))
    return path


def test_ppdms_hico_det_leaves_out_pairs_with_no_box_and_says_so(tmp_path):
    boxes = [(19, HORSE), ("1", RIDER)]
    good, bad = (
        ppdm_image("a.jpg", boxes, [(1, 0, RIDE)]),
        ppdm_image("b.jpg", boxes, [(1, 2, FEED)]),
    )
    with pytest.warns(UserWarning, match=r"a.json: left out pairs .* \(1\): b.jpg"):
        found = read_triplets(written(tmp_path, good, bad))
    assert rows_of(found) == [("a.jpg", "ride", "horse", [0, 0, 10, 20], [0, 20, 40, 40])]
    assert (len(found.images), len(found.classes.pairs), found.classes.rare.sum()) == (2, 600, 138)


def test_qpics_vcoco_has_roles_idle_people_and_bystanders(tmp_path):
    boxes = [(1, RIDER), (19, HORSE), (1, GROOM), (1, FOAL), (90, FOAL)]
    path = written(tmp_path, ppdm_image("a.jpg", boxes, [(0, 1, 3), (0, -1, 5), (2, -1, 1)]))
    assert [row[1:] for row in rows_of(read_triplets(path))] == [
        ("ride instr", "horse", RIDER, HORSE),
        ("look obj", "person", RIDER, [0] * 4),
    ]
    data = read_vcoco(path)
    (scene,) = data.scenes
    assert (len(scene.boxes), scene.boxes[scene.unannotated].tolist()) == (5, [FOAL])
    assert (len(data.actions), data.categories[scene.categories[-1]]) == (25, "toothbrush")


@pytest.mark.parametrize(
    ("box", "verb", "complaint"),
    [
        ((2, HORSE), 3, "1 of 1 pairs are of no class of HICO-DET"),
        ((12, HORSE), RIDE, "image number 0: category_id: 12 is not among COCO's"),
        ((19, HORSE), 118, "no verb has the number 118"),
        ((19, [40, 40, 5, 5]), RIDE, "image a.jpg: bbox: expected a box as x1, y1, x2, y2"),
    ],
)
def test_other_data_in_ppdms_layout_is_refused(box, verb, complaint, tmp_path):
    with pytest.raises(ValueError, match=f"a.json: .*{complaint}"):
        read_triplets(written(tmp_path, ppdm_image("a.jpg", [(1, RIDER), box], [(0, 1, verb)])))


def test_hico_dets_test_set_is_the_same_in_every_layout(real_data, tmp_path):
    """Every tenth image is written in the other layouts."""
    path = real_data / "hoi/hico_det/instances_test2015.json"
    content, expected = json.loads(path.read_text()), read_triplets(path)
    ids, listed, nested = {name: key for key, name in COCO_CATEGORIES.items()}, [], {}
    for name, lists in zip(content["filenames"][::10], content["annotation"][::10], strict=True):
        boxes, pairs, nested[name] = [], [], {}
        keys = "boxes_h", "boxes_o", "hoi", "object", "verb"
        for person, thing, hoi, kind, verb in zip(*map(lists.get, keys), strict=True):
            pairs.append((len(boxes), len(boxes) + 1, verb + 1))
            boxes += [(1, person), (ids[content["objects"][kind]], thing)]
            nested[name].setdefault(hoi, []).append((person, thing))
        listed.append(ppdm_image(name, boxes, pairs))
    classes = [each[:2] for each in HICO_DET_CLASSES]
    mat = write_anno_bbox(tmp_path / "a.mat", classes, train={}, test=nested)
    rows = sorted(row for row in rows_of(expected) if row[0] in nested)
    for found in read_triplets(mat), read_triplets(written(tmp_path, *listed)):
        assert (found.categories, found.actions) == (expected.categories, expected.actions)
        assert np.array_equal(found.classes.pairs, expected.classes.pairs)
        assert sorted(rows_of(found)) == rows
    assert np.array_equal(found.classes.rare, expected.classes.rare)
