import pytest
from sample_scenes import write_vcoco

from hoikernels.data import read_vcoco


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
        ({"boxes_o": [[1, 2, 3]]}, "four finite numbers"),
        ({"boxes_o": [[1, 2, 3, float("nan")]]}, "four finite numbers"),
        ({"boxes_h": [[50, 50, 10, 10]]}, "x1 <= x2"),
        ({"boxes_h": None}, "a list 'boxes_h'"),
    ],
)
def test_a_bad_annotation_is_named_with_its_file_and_image(changes, complaint, tmp_path):
    good = {"boxes_h": [[0, 0, 1, 1]], "boxes_o": [[0, 0, 2, 2]], "actions": [0], "objects": [1]}
    with pytest.raises(ValueError, match=f"a.json: image synthetic 2: .*{complaint}"):
        read_vcoco(write_vcoco(tmp_path / "a.json", **{**good, **changes}))
