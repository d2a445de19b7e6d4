"""Frame accuracy and segmental F1."""

import numpy as np
import pytest
import torch

from hoikernels.metrics.segments import (
    frame_accuracy,
    segmental_f1,
    segmentation_scores,
    segments_of,
)


def test_segments_are_runs_of_equal_labels():
    assert segments_of("aaba") == [(0, 2, "a"), (2, 3, "b"), (3, 4, "a")]
    assert segments_of([]) == []


def test_frames_of_all_recordings_count_alike():
    assert frame_accuracy(["aaaa", "b"], ["aaaa", "a"]) == 0.8


def test_a_true_segment_is_hit_once():
    # Overlaps of 0.6 and 0.3, with a stray frame between them.
    scores = segmentation_scores(["aaaaaaaaaa"], ["aaaaaabaaa"])
    assert [*scores.values()] == [0.9, 0.5, 0.5, 0.5]
    assert [*scores] == ["frame_accuracy", *(f"segmental_f1_{n}" for n in (10, 25, 50))]


@pytest.mark.parametrize(("overlap", "f1"), [(0.25, 1), (0.5, 0.5), (0.6, 0)])
def test_a_hit_needs_the_overlap(overlap, f1):
    assert segmental_f1(["aaaabbbb"], ["abbbbbbb"], overlap) == f1


def test_segments_do_not_join_across_recordings():
    assert segmental_f1(["aa", "aa"], ["aa", "bb"]) == 0.5


def test_background_and_unlabelled_frames_do_not_count():
    assert segmental_f1(["aa--bb"], ["aa-b--"], background="-") == 0.5
    assert set(segmentation_scores([["a", "", "a"], [""]], ["aba", "b"]).values()) == {1}


@pytest.mark.parametrize("given_as", [list, np.array, torch.tensor])
def test_numbers_score_as_text_does(given_as):
    truth, predicted = [0, 0, 0, 1, 1, 2, 2, 2], [0, 1, 1, 1, 1, 1, 0, 2]
    scores = segmentation_scores([given_as(truth)], [given_as(predicted)], background={2})
    assert scores == segmentation_scores(["aaabbccc"], ["abbbbbac"], background="c")
    assert [*scores.values()] == pytest.approx([0.5, 0.8, 0.8, 0])


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [(["ab"], ["a"], "a label for each frame"), ([[""]], ["a"], "no labelled frames")],
)
def test_what_cannot_be_scored_is_refused(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        segmentation_scores(truth, predicted)
