import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from hoikernels.data import Triplets, read_triplets
from hoikernels.data.scenes.triplets import HoiClasses
from hoikernels.metrics import average_precision, macro_f1, mean_average_precision
from hoikernels.tasks import evaluate

CLASSES = HoiClasses(np.array([[1, 0], [1, 1], [0, 0]]), np.array([False, True, False]))
PERSON, CUP, ELSEWHERE, NOTHING = [0, 0, 10, 20], [20, 0, 30, 10], [50, 50, 60, 60], [0, 0, 0, 0]


def triplets(rows, images=10, **options):
    """Rows of (image, action, person, object), on cups. Detections are given best first."""
    image, action, person, thing = map(np.array, zip(*rows, strict=True))
    names = [f"{k}.jpg" for k in range(images)], ["person", "cup"], ["hold", "wash", "point instr"]
    columns = image, np.ones_like(image), action, person.astype(float), thing.astype(float)
    return Triplets(*names, *columns, **{"score": -np.arange(len(rows)), **options})


def hico(truth, found):
    return evaluate(triplets(truth, classes=CLASSES), triplets(found))


def test_an_iou_of_exactly_a_half_is_a_hit():
    truth = [(0, 0, PERSON, CUP)]
    assert hico(truth, [(0, 0, [0, 0, 10, 10], CUP)])["full"] == 1
    assert hico(truth, [(0, 0, [0, 0, 10, 9.99], CUP)])["full"] == 0
    # V-COCO adds 1 to widths: 11 by 10.5 of 11 by 21.
    for height, expected in (9.5, 1), (9.49, 0):
        found = triplets([(0, 0, [0, 0, 10, height], CUP)])
        assert evaluate(triplets(truth), found)["scenario_1"] == expected


@pytest.mark.parametrize(("hits", "reached"), [(2, 3), (3, 3), (4, 5), (6, 7), (7, 8), (10, 11)])
def test_hico_dets_thresholds_are_the_official_ones_and_no_detections_give_zero(hits, reached):
    """Three hits of ten give 27.27: the fourth threshold alone lies just above its tenth."""
    truth = [*((k, 0, PERSON, CUP) for k in range(10)), (9, 1, PERSON, CUP)]
    expected = {"full": reached / 22, "rare": 0, "non_rare": reached / 11}
    assert hico(truth, truth[:hits]) == pytest.approx(expected)


def test_hico_det_gives_no_second_choice():
    beside = [1, 0, 11, 20]
    truth = [(0, 0, PERSON, CUP), (0, 0, beside, CUP)]
    assert hico(truth, [truth[0], truth[0]])["full"] == pytest.approx(6 / 11)
    assert hico(truth, truth)["full"] == 1


def test_vcoco_scenarios_unannotated_people_and_point():
    rows = [(0, 0, PERSON, NOTHING), (1, 0, PERSON, CUP), (1, 2, PERSON, CUP)]
    found = triplets([(0, 0, ELSEWHERE, CUP), (0, 0, PERSON, CUP), (1, 0, PERSON, CUP)])
    assert evaluate(triplets(rows), found) == pytest.approx(
        {"scenario_1": 1 / 6, "scenario_2": 2 / 3}
    )
    truth = triplets(rows, unannotated=(np.array([0]), np.array([ELSEWHERE], float)))
    assert evaluate(truth, found) == {"scenario_1": 0.25, "scenario_2": 1}
    assert evaluate(truth, triplets(rows[:2])) == {"scenario_1": 1, "scenario_2": 1}


def literal_hico(truth, found, action):
    """The official rule, one detection at a time."""

    def iou(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(
            min(a[3], b[3]) - max(a[1], b[1]), 0
        )
        return shared / (sum((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)) - shared)

    truth, used, curve = [row for row in truth if row[1] == action], set(), []
    for rank, (image, _, person, thing) in enumerate((r for r in found if r[1] == action), 1):
        fits = [min(iou(person, r[2]), iou(thing, r[3])) if r[0] == image else 0 for r in truth]
        if max(fits) >= 0.5:
            used.add(fits.index(max(fits)))
        curve.append((len(used), len(used) / rank))
    thresholds = [k * 0.1 if k <= 5 else 1 - (10 - k) * 0.1 for k in range(11)]  # as MATLAB does
    reaching = ([p for hits, p in curve if hits / len(truth) >= least] for least in thresholds)
    return sum(max(values, default=0) for values in reaching) / 11


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_literal_loop_on_crowded_images(seed):
    random = np.random.default_rng(seed)

    def rows(count):
        boxes = random.integers(0, 4, (count, 2, 4)) + np.array([0, 0, 6, 6])
        return [(random.integers(10), random.integers(2), *pair.tolist()) for pair in boxes]

    truth, found = rows(60), rows(300)
    scores = hico(truth, found)
    assert 0.05 < scores["full"] < 0.95
    assert [scores["non_rare"], scores["rare"]] == pytest.approx(
        [literal_hico(truth, found, action) for action in (0, 1)]
    )


def test_images_and_classes_are_matched_by_name():
    truth = triplets([(3, 0, PERSON, CUP)], classes=CLASSES)
    found = replace(triplets([(0, 1, PERSON, CUP)]), images=["a/3.jpg"], actions=["x", "Hold"])
    assert evaluate(truth, found)["full"] == 1
    assert evaluate(truth, replace(found, categories=["person", "mug"]))["full"] == 0
    with pytest.raises(ValueError, match=r"the image 'x\.jpg' is not in the annotations"):
        evaluate(truth, replace(found, images=["x.jpg"]))
    with pytest.raises(ValueError, match="expected detections, with a list 'scores'"):
        evaluate(truth, replace(found, score=None))


def test_hico_dets_own_annotations_score_fully(real_data):
    path = real_data / "hoi/hico_det/instances_test2015.json"
    truth, content = read_triplets(path), json.loads(path.read_text())
    assert (len(truth.images), len(truth.image), truth.classes.rare.sum()) == (9658, 33405, 138)
    assert truth.action.tolist() == [v for image in content["annotation"] for v in image["verb"]]
    scores = evaluate(truth, replace(truth, score=np.ones(len(truth.image))))
    assert min(scores.values()) > 0.999


def test_macro_f1():
    assert macro_f1([*"aabb"], [*"abbc"]) == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)


def test_average_precision():
    scores, truth = torch.tensor([0.9, 0.8, 0.7, 0.6]), torch.tensor([True, False, True, False])
    assert average_precision(scores, truth) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(scores, truth, positives=4) == pytest.approx((1 + 2 / 3) / 4)
    assert average_precision(torch.ones(4), truth) == 0.5
    assert average_precision(scores[:0], truth[:0], positives=1) == 0
    both = torch.stack([truth, torch.zeros_like(truth)], 1)
    assert mean_average_precision(scores[:, None].repeat(1, 2), both, both.sum(0)) == pytest.approx(
        5 / 6
    )
