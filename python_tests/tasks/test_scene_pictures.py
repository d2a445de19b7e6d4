"""What is said and drawn of a parsed scene."""

from itertools import combinations

import pytest
import torch

from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes.class_names import VCOCO_ACTIONS
from hoikernels.tasks.hoi import ParsedScene
from hoikernels.tasks.hoi.detections import described, triplets_of
from hoikernels.tasks.hoi.wording import predicate
from hoikernels.tasks.plots import scenes


@pytest.mark.parametrize(
    ("action", "thing", "words"),
    [
        ("ski instr", "skis", "is skiing"),
        ("cut instr", "knife", "cuts with the knife"),
        ("cut obj", "cake 3", "cuts cake 3"),
        ("carry obj", None, "carries something"),
        ("sit instr", None, "is sitting"),
        ("brush_with", "toothbrush", "brushes with the toothbrush"),
        ("buy", "apple", "buys the apple"),
        ("Welding", "pipe", "Welding the pipe"),
    ],
)
def test_actions_are_put_into_words(action, thing, words):
    assert predicate(action, thing) == words


def test_no_role_of_vcoco_shows_in_a_caption():
    roles = [name for name in VCOCO_ACTIONS if " " in name]
    words = " ".join(predicate(role, thing) for role in roles for thing in ("cup", None))
    assert not {"obj", "instr"} & {*words.split()} and "_" not in words


def crowd(people):
    """People at one spot, who each hold their own cup and sit; and one cup that nobody holds."""
    count = 2 * people + 1
    boxes = torch.tensor([[100.0, 100, 200, 300]]) + torch.arange(count)[:, None]
    scene = Scene("$crowd", boxes, (torch.arange(count) >= people).long())
    pairs = torch.stack([torch.arange(people), people + torch.arange(people)], 1)
    objectless = (scene.categories == 0)[:, None] * torch.tensor([0, 0.6])
    parsed = ParsedScene(torch.eye(count), pairs, torch.tensor([[0.9, 0]] * people), objectless)
    return scene, parsed, SceneSet([scene], ["person", "cup"], ["hold obj", "sit instr"])


def test_an_action_with_no_object_has_a_caption_and_an_empty_box():
    scene, parsed, names = crowd(1)
    found = described(scene, parsed, names, 0.5)
    captions = [[one["caption"] for one in found[key]] for key in ("interactions", "objectless")]
    assert captions == [["the person holds the cup"], ["the person is sitting"]]
    assert triplets_of(names, [parsed]).has_object[:2].tolist() == [True, False]


def test_a_crowd_has_no_text_that_overlaps_and_none_for_bystanders(monkeypatch):
    figures = []
    monkeypatch.setattr(scenes, "save", lambda figure, _: figures.append(figure))
    scenes.draw_parse_graph(*crowd(15), "unused.png")
    figures[0].draw_without_rendering()
    texts = [text for axes in figures[0].axes for text in axes.texts]
    spaces = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in combinations(spaces, 2))
    words = [text.get_text() for text in texts]
    assert "cup 30" not in words
    assert words[-1] == "and 17 more"
