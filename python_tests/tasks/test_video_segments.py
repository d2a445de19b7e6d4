"""Finding the segments of unsegmented tracks, in whole videos and in streams."""

import csv
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import torch
from sample_videos import write_mot, write_tracks
from torch.testing import assert_close

from hoikernels.data import Tracks, read_videos, synthetic_videos
from hoikernels.data.videos.video import present
from hoikernels.models import VideoGPNN
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.decoding import hysteresis_labels, viterbi_labels
from hoikernels.tasks.video.crops import Crop, spliced
from hoikernels.tasks.video_scores import timeline_scores
from hoikernels.training.checkpoints import Checkpoint

QUICK = VideoSettings(
    epochs=14,
    width=32,
    link_width=16,
    rounds=2,
    learning_rate=1e-2,
    dropout=0.05,
    segmenter_dropout=0.05,
    batch_size=8,
)
TINY = replace(QUICK, epochs=1, width=4)


@pytest.fixture(scope="module")
def recognizer():
    return VideoRecognizer(QUICK).fit(synthetic_videos(64))


def unsegmented(video, boxes=None, **changes):
    tracks = Tracks(video.tracks.boxes if boxes is None else boxes)
    return replace(video, content=tracks, activities=None, affordances=None, **changes)


def coming_and_going(seed=2):
    """An object that comes late, one that leaves early, and a person who steps out."""
    (video,) = synthetic_videos(1, seed)
    boxes = video.tracks.boxes.repeat(2, 1, 1)[:-1]
    boxes[:40, 1] = boxes[50:, 2] = boxes[70:100, 0] = torch.nan
    return unsegmented(video, boxes)


def frames_of(video):
    for boxes in video.tracks.boxes:
        objects = zip(video.ids, video.types, boxes[1:].tolist(), present(boxes[1:]), strict=True)
        yield boxes[0] if present(boxes[0]) else None, [one[:3] for one in objects if one[3]]


def assert_same(found, expected):
    assert [s._replace(confidence=0) for s in found] == [s._replace(confidence=0) for s in expected]
    assert [s.confidence for s in found] == pytest.approx(
        [s.confidence for s in expected], abs=1e-4
    )


def test_viterbi_finds_the_best_of_all_labellings():
    def total(labels):
        return scores[range(6), labels].sum() - cost * np.count_nonzero(np.diff(labels))

    random = np.random.default_rng(0)
    for cost in 0, 0.5, 1, 9:
        scores = random.normal(size=(6, 3))
        assert viterbi_labels(scores, cost).tolist() == [
            *max(product(range(3), repeat=6), key=total)
        ]


def test_hysteresis_keeps_a_label_until_it_is_clearly_beaten():
    scores = np.array([[0, 0.4], [0, 0.6], [0.4, 0], [0.6, 0]])
    assert hysteresis_labels(scores, 0.5, label=0).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("delay", [None, 100])
def test_segments_are_found_from_the_boxes_alone(recognizer, delay):
    videos = synthetic_videos(12, seed=1)
    found = recognizer.segment([*map(unsegmented, videos)], delay)
    assert found[0] == recognizer.segment(videos[:1], delay)[0]
    for video, timeline in zip(videos, found, strict=True):
        assert (timeline[0].start, timeline[-1].end) == (0, len(video.tracks.boxes))
        assert all(one.end == following.start for one, following in pairwise(timeline))
    scores = timeline_scores(videos, found)
    assert scores["frame_accuracy"] > 0.75 and scores["segmental_f1_50"] > 0.75
    assert scores["affordance_frame_accuracy"] > 0.85


@pytest.mark.parametrize("ahead", [0, 3])
def test_a_stream_gives_what_is_scored_and_keeps_its_delay(recognizer, ahead, monkeypatch):
    monkeypatch.setattr("hoikernels.tasks.video.segmenter._WINDOWS_AT_ONCE", 7)
    video, delay = coming_and_going(), recognizer.segmenter.delays[ahead]
    stream, found, latest = recognizer.stream(delay + 1), [], []
    for frame, (person, objects) in enumerate(frames_of(video)):
        ended = stream.step(person, objects)
        assert all(frame - segment.end == delay for segment in ended)
        found += ended
        latest.append(stream.activity)
    found += stream.finish()
    assert_same(found, recognizer.segment([video], delay)[0])
    assert all(
        latest[s.start + delay] == s.activity for s in found if s.start + delay < len(latest)
    )
    assert (stream.delay, stream.finish(), latest[95 + delay]) == (delay, [], None)


def test_only_what_is_in_view_is_labelled_or_has_any_effect(recognizer):
    video = coming_and_going()
    (found,) = recognizer.segment([video])
    assert not any(segment.start <= 95 < segment.end for segment in found)
    assert "1" not in found[0].affordances and "2" not in found[-1].affordances
    assert "2" in found[0].affordances and "1" in found[-1].affordances
    boxes = torch.nn.functional.pad(video.tracks.boxes, (0, 0, 0, 300))
    crowded = unsegmented(video, boxes, object_types=[*video.types, *["cup"] * 300])
    assert_same(recognizer.segment([crowded])[0], found)


def test_spliced_crops_share_the_person_and_keep_their_own_objects(monkeypatch):
    monkeypatch.setattr(torch, "rand", lambda _: torch.tensor([0, 0.5, 0, 0.5]))
    first, second = (
        Crop(nodes.expand(4, 4, -1).mT, torch.arange(4) + nodes[0], nodes[1:].long())
        for nodes in (torch.tensor([10.0, 11]), torch.tensor([20.0, 21, 22]))
    )
    boxes, labels, kinds = spliced(first, second)
    assert boxes[..., 0].nan_to_num().tolist() == [[10, 11, 0, 0]] * 2 + [[20, 0, 21, 22]] * 3
    assert (labels.tolist(), kinds.tolist()) == ([12, 13, 21, 22, 23], [11, 21, 22])


def test_a_nodes_memory_follows_it_to_another_place():
    model = VideoGPNN(4, 3, 2, 2, link_widths=(4,), node_memory=True)
    nodes, edges, order = torch.randn(3, 4), torch.randn(3, 3, 3), [0, 2, 1]
    _, state = model.step(nodes, edges)
    moved, _ = model.step(nodes[order], edges[order][:, order], model.carried(state, order))
    assert_close(moved.affordance.flip(0), model.step(nodes, edges, state)[0].affordance)
    fresh, _ = model.step(nodes[:2], edges[:2, :2], model.carried(state, [-1, -1]))
    assert_close(fresh, model.step(nodes[:2], edges[:2, :2])[0])


def test_a_stream_refuses_a_bad_frame_and_carries_on(recognizer):
    stream, box = recognizer.stream(), [0.1, 0.1, 0.3, 0.6]
    for frame, complaint in [
        (([1, 2, 3],), "frame 0: expected each box as"),
        ((box[::-1],), "frame 0: expected a box as"),
        ((box, [(1, "cup", box), (1, "book", box)]), "2 objects of frame 0 are named '1'"),
        (([100, 100, 300, 600],), "expected boxes in the unit of training"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            stream.step(*frame)
    assert stream.step(box) == []
    assert [segment[:2] for segment in stream.finish()] == [(0, 1)]
    with pytest.raises(RuntimeError, match="closed"):
        stream.step(box)
    with pytest.raises(ValueError, match="delay: expected at least"):
        recognizer.stream(0)
    assert recognizer.stream().finish() == []


def test_a_stream_gives_an_endless_segment_in_parts(recognizer, monkeypatch):
    monkeypatch.setattr("hoikernels.tasks.video.stream.MAX_HELD_WINDOWS", 2)
    stream = recognizer.stream()
    found = [one for _ in range(60) for one in stream.step([0.1, 0.1, 0.3, 0.6])] + stream.finish()
    assert [one.start for one in found] == [0, *(one.end for one in found[:-1])]
    assert max(one.end - one.start for one in found[:-1]) == 2 * recognizer.segmenter.stride


def test_what_needs_segments_or_a_segmenter_says_so(recognizer):
    video = coming_and_going()
    with pytest.raises(ValueError, match=r"no segments; VideoRecognizer\.segment finds them"):
        recognizer.predict([video])
    earlier = VideoRecognizer.load(Path(__file__).parents[1] / "support/stored_runs/video-1")
    with pytest.raises(ValueError, match=r"cannot find segments, .* train again"):
        earlier.segment([video])


def test_the_segmenter_resumes_on_crops_and_leaves_gpnn_as_it_is(tmp_path, monkeypatch):
    def save_and_stop(self, *arguments):
        save(self, *arguments)
        if self.path.suffix == ".segmenter":
            raise KeyboardInterrupt

    monkeypatch.setattr("hoikernels.tasks.video.segmenter_training._LONGEST", 8)
    videos, save, path = synthetic_videos(3), Checkpoint.save, tmp_path / "checkpoint"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        VideoRecognizer(TINY).fit(videos, checkpoint=path)
    resumed, whole = (VideoRecognizer(TINY).fit(videos, checkpoint=one) for one in (path, None))
    assert_close(*(one.segmenter.network.state_dict() for one in (resumed, whole)), rtol=0, atol=0)
    alone = VideoRecognizer(replace(TINY, find_segments=False)).fit(videos)
    assert_close(alone.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("objects", [0, 2])
def test_activities_alone_are_enough_to_train_on(objects):
    videos = [
        replace(
            video,
            content=Tracks(video.tracks.boxes[:, : 1 + objects], video.tracks.lengths),
            object_types=[],
            affordances=None,
        )
        for video in synthetic_videos(2)
    ]
    found = VideoRecognizer(TINY).fit(videos).segment(videos)
    assert [*found[0][0].affordances.values()] == [""] * objects
    assert "affordance_frame_accuracy" not in timeline_scores(videos, found)


def test_from_a_trackers_output_to_a_csv_file(run, tmp_path):
    videos = synthetic_videos(2, subjects=2)
    tracks, labels = write_mot(tmp_path, videos)
    assert "needs --labels" in run("video", "train", tracks)
    words = "video", "train", tracks, "--labels", labels, "--epochs=1", "--set=stride=4"
    result = run(*words, "--out=run", "--json")
    assert 0 < result["frame_accuracy"] < 100 and "segmental_f1_50" in result["folds"]["2"]
    assert result["streaming_delay"] == 15 and "streaming_frame_accuracy" in result
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.csv", "run", "tracks"]

    result = run("video", "predict", "run", tracks, "--csv=found.csv", "--pictures=drawn", "--json")
    expected = VideoRecognizer.load("run").segment(read_videos(tracks))
    assert [one["end"] for one in result["videos"][1]["segments"]] == [s.end for s in expected[1]]
    with Path("found.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert [first[key] for key in ("video", "person", "start")] == ["synthetic 0", "1", "1"]
    for video, timeline in zip(read_videos(tracks, labels="found.csv"), expected, strict=True):
        assert video.activities == [segment.activity for segment in timeline]
        assert video.tracks.lengths.tolist() == [s.end - s.start for s in timeline]
    assert "already exists" in run("video", "predict", "run", tracks, "--csv", labels)

    archive = write_tracks("a.npz", videos[:1])
    _, *rows = run("video", "predict", "run", archive, "--segment").splitlines()
    assert [int(row.split("\t")[3]) + 1 for row in rows] == [s.end for s in expected[0]]
