import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from sample_scenes import write_vcoco

from hoikernels.data import (
    Scene,
    SceneSet,
    read_hico_det,
    read_triplets,
    read_vcoco,
    with_features,
    write_triplets,
)
from hoikernels.data.scenes.feature_files import feature_files, features_of


def test_equal_boxes_become_one_node(tmp_path):
    person, cup, other = [0, 0, 5, 9], [4, 4, 6, 6], [7, 0, 9, 9]
    changes = {"boxes_h": [person, person, other], "boxes_o": [cup, cup, person]}
    path = write_vcoco(tmp_path / "a.json", **changes, actions=[0, 1, 0], objects=[1, 1, 0])
    scene = read_vcoco(path).scenes[-1]
    assert scene.boxes.tolist() == [person, cup, other]
    assert scene.categories.tolist() == [0, 1, 0]
    assert scene.interactions.tolist() == [[0, 1, 0], [0, 1, 1], [2, 0, 0]]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"actions": []}, "of one length"),
        ({"actions": [6]}, "actions: expected an index from 0 to 5, got 6"),
        ({"objects": [-1]}, "objects: expected an index"),
        ({"boxes_o": [[1, 2, 3]]}, "length 4.*boxes_o"),
        ({"boxes_o": [[1, 2, 3, float("nan")]]}, "four finite numbers"),
        ({"boxes_h": [[50, 50, 10, 10]]}, "x1 <= x2"),
        ({"boxes_h": [["left", 0, 1, 1]]}, "got `str`.*boxes_h"),
        ({"actions": [10**400]}, "out of range.*actions"),
        ({"actions": [True]}, "got `bool`.*actions"),
        ({"actions": ["0.5"]}, "actions: expected an index"),
        ({"boxes_h": [None]}, "got `null`.*boxes_h"),
        ({"boxes_h": None}, "a list 'boxes_h'"),
    ],
)
def test_a_bad_annotation_is_named_with_its_file_and_image(changes, complaint, tmp_path):
    good = {"boxes_h": [[0, 0, 1, 1]], "boxes_o": [[0, 0, 2, 2]], "actions": [0], "objects": [1]}
    with pytest.raises(ValueError, match=f"a.json: image synthetic 2: .*{complaint}"):
        read_vcoco(write_vcoco(tmp_path / "a.json", **{**good, **changes}))


def test_an_action_with_no_object_keeps_only_its_person(tmp_path):
    person, nothing = [0, 0, 5, 9], [None, [0, 0, 0, 0], [float("nan")] * 4]
    changes = {
        "boxes_h": [person] * 3,
        "boxes_o": nothing,
        "actions": [0, 1, 2],
        "objects": [0] * 3,
    }
    scene = read_vcoco(write_vcoco(tmp_path / "a.json", **changes)).scenes[-1]
    assert (scene.boxes.tolist(), len(scene.interactions)) == ([person], 0)
    assert scene.objectless.tolist() == [[0, 0], [0, 1], [0, 2]]


def test_quoted_numbers_are_numbers(tmp_path):
    lists = {"boxes_h": [["0", 0, "1.5", 1]], "boxes_o": [None], "objects": ["1.0"]}
    found = read_triplets(write_vcoco(tmp_path / "a.json", **lists, actions=["4"]))
    assert (found.action[-1], found.category[-1], found.person_box[-1, 2]) == (4, 1, 1.5)
    path = hico_file(tmp_path / "b.json", boxes_h=[[1, 1, 2, 2]], boxes_o=[[1, 1, 2, 2]], hoi=["1"])
    content = json.loads(path.read_text()) | {"correspondence": [["1", 0, "0"], [0, "0", 1]]}
    path.write_text(json.dumps(content | {"rare": ["1"]}))
    found = read_triplets(path)
    assert (found.action.tolist(), found.classes.rare.tolist()) == ([0], [False, True])


def test_pythons_nan_is_a_number_only_outside_text(tmp_path):
    name, lists = 'a \\", NaN, -Infinity]', {"actions": [0], "objects": [0], "extra": -np.inf}
    lists |= {"boxes_h": [[0, 0, 1, 1]], "boxes_o": [[np.nan] * 4], "file_name": name}
    found = read_triplets(write_vcoco(tmp_path / "a.json", **lists))
    assert (found.images[-1], found.has_object[-1]) == (name, False)


def test_a_file_saved_on_windows_and_one_cut_short(tmp_path):
    path = write_vcoco(tmp_path / "a.json")
    expected, text = read_vcoco(path), json.dumps(json.loads(path.read_text()), indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert torch.equal(read_vcoco(path).scenes[2].boxes, expected.scenes[2].boxes)
    path.write_text(text[:300])
    with pytest.raises(ValueError, match=r"a.json: not valid JSON: .* line \d+"):
        read_vcoco(path)


def test_a_syntax_error_inside_an_image_has_its_place_in_the_file(tmp_path):
    content = json.loads(write_vcoco(path := tmp_path / "a.json", file_name="last").read_text())
    content["annotations"][0]["file_name"] = 'a "}]{\\'
    path.write_text(text := json.dumps(content, indent=1))
    assert read_triplets(path).images[::2] == ['a "}]{\\', "last"]
    path.write_text(text.replace('"last"', "'last'"))
    line = text[: text.index('"last"')].count("\n") + 1
    with pytest.raises(ValueError, match=f"not valid JSON: .* line {line} column 17"):
        read_triplets(path)


def test_many_images_are_written_and_read_back_in_order(tmp_path):
    given = read_triplets(write_vcoco(tmp_path / "a.json", 150, unannotated=[[0, 0, 1, 1]]))
    assert given.unannotated[0].tolist() == [149]
    write_triplets(tmp_path / "b.json", given)
    found = read_triplets(tmp_path / "b.json")
    assert (found.images, found.image.tolist()) == (given.images, given.image.tolist())
    assert np.array_equal(found.object_box, given.object_box.round(2))
    assert np.bincount(found.image).all()


def test_only_an_image_with_no_entries_may_lack_scores(tmp_path):
    one = {"boxes_h": [[0, 0, 1, 1]], "boxes_o": [None], "actions": [0], "objects": [0]}
    entries = [{key: [] for key in one}] * 100 + [one | {"scores": [0.5], "file_name": " a.jpg "}]
    content = {"classes": ["run"], "objects": ["Person"], "annotations": entries}
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    found = read_triplets(path)
    assert (found.images[found.image[0]], found.score.tolist()) == ("a.jpg", [0.5])
    entries[0] = one | {"file_name": None}
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="image number 0: expected a list 'scores'"):
        read_triplets(path)


def hico_file(path, **image):
    content = {
        "annotation": [image],
        "filenames": ["one.jpg"],
        "objects": ["horse", "person"],
        "verbs": ["feed", "ride"],
        "correspondence": [[0, 0, 0], [1.0, 0.0, 1.0]],
        "rare": [0],
    }
    path.write_text(json.dumps(content))
    return path


def test_hico_det_boxes_merge_across_classes_but_not_within_one(tmp_path):
    rider, again, partner = [1, 1, 10, 20], [3, 1, 12, 20], [4, 1, 13, 20]
    horses = [[1, 21, 40, 40], [1, 21, 40, 40], [1, 21, 44, 40]]
    path = hico_file(
        tmp_path / "a.json", boxes_h=[rider, partner, again], boxes_o=horses, hoi=[1, 1, 0]
    )
    (scene,) = read_hico_det(path).scenes
    assert scene.boxes.tolist() == [[0, 0, 10, 20], [0, 20, 42, 40], [2.5, 0, 12.5, 20]]
    assert scene.interactions.tolist() == [[0, 1, 1], [2, 1, 0], [2, 1, 1]]


def test_a_bad_hico_det_annotation_is_named(tmp_path):
    path = hico_file(tmp_path / "a.json", boxes_h=[[1, 1, 2, 2]], boxes_o=[[1, 1, 2, 2]], hoi=[2])
    with pytest.raises(
        ValueError, match=r"a.json: image one.jpg: hoi: expected an index from 0 to 1"
    ):
        read_hico_det(path)


def feature_folder(folder, **changes):
    arrays = {
        "boxes": [[50, 50, 60, 60], [0, 0, 10, 11], [0, 0, 10, 10], [0, 0, 10, 10]],
        "categories": ["Cup", "person", "person", "ball"],
        "nodes": np.arange(8).reshape(4, 2),
        **changes,
    }
    np.savez(folder / "a.npz", **arrays)
    boxes = torch.tensor([[0.0, 0, 10, 10], [51, 50, 60, 60], [90, 90, 99, 99]])
    scene = Scene("a.jpg", boxes, torch.tensor([0, 1, 2]), torch.tensor([[0, 1, 0], [0, 2, 1]]))
    scene = replace(scene, objectless=torch.tensor([[0, 1]]))
    return with_features(SceneSet([scene], ["person", "cup", "ball"], ["hold", "kick"]), folder)


def test_annotations_pass_to_the_best_overlapping_box_of_their_category(tmp_path):
    (scene,) = feature_folder(tmp_path).scenes
    assert (scene.interactions.tolist(), scene.missed.tolist()) == ([[2, 0, 0]], [1])
    assert scene.objectless.tolist() == [[2, 1]]
    assert features_of(scene).nodes[3].tolist() == [6, 7]


def test_an_image_with_no_boxes_may_have_empty_lists(tmp_path):
    (scene,) = feature_folder(tmp_path, boxes=[], categories=[], nodes=[], edges=[]).scenes
    assert (scene.boxes.shape, len(features_of(scene).edges), len(scene.missed)) == ((0, 4), 0, 2)


def test_two_images_never_share_a_feature_file(tmp_path):
    def scene(name, side=1):
        return Scene(name, torch.tensor([[0.0, 0, side, side]]), torch.tensor([0]))

    assert feature_files(tmp_path, [scene("c:\\x\\a.jpg")] * 2) == [tmp_path / "a.npz"] * 2
    assert len(feature_files(tmp_path, [scene("a.jpg"), scene("a.jpg")])) == 2
    for other in scene("a.png"), scene("test/a.jpg"), scene("a.jpg", side=2):
        with pytest.raises(ValueError, match=r"would share .*a\.npz"):
            feature_files(tmp_path, [scene("a.jpg"), other])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"categories": [0, 1, 2, 3]}, "categories: 3 is not among"),
        ({"nodes": np.zeros((3, 2))}, r"nodes: expected numbers of shape \[4, width\]"),
        ({"edges": np.full((4, 4, 1), np.nan)}, "edges: expected finite numbers"),
        ({"nodes": np.array([{}])}, "never unpickled"),
        ({"scores": [2, -1, 0, 0]}, "scores: expected confidences, not logits"),
        ({"nodes": np.full((4, 1), 1e300)}, "nodes: expected finite numbers"),
        ({"boxes": np.zeros((1001, 4))}, "has 1001 boxes; the limit is 1000"),
        ({"version": 2}, "format version 2"),
    ],
)
def test_a_bad_feature_file_is_named(changes, complaint, tmp_path):
    with pytest.raises(ValueError, match=f"a.npz: .*{complaint}"):
        features_of(feature_folder(tmp_path, **changes).scenes[0])
