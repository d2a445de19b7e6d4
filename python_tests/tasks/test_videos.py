from dataclasses import replace

import pytest
import torch
from sample_videos import write_cad120, write_tracks
from torch.testing import assert_close
from video_adjacency import share_found

from hoikernels.data import Tracks, Video, synthetic_videos
from hoikernels.nn.gpnn.tracks import summarize_tracks
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.video.batches import targets_of
from hoikernels.tasks.video_scores import f1_scores, labels_of, left_out_labels

QUICK = VideoSettings(
    epochs=12,
    width=32,
    link_width=16,
    rounds=2,
    learning_rate=1e-2,
    dropout=0.05,
    find_segments=False,
)


@pytest.fixture(scope="module")
def recognizer():
    return VideoRecognizer(QUICK).fit(synthetic_videos(96))


def test_the_adjacency_finds_the_object_in_use_and_beats_the_constant_graph(recognizer):
    test = synthetic_videos(40, seed=1)
    assert share_found(recognizer, test) > 0.85
    constant = VideoRecognizer(replace(QUICK, structure="constant")).fit(synthetic_videos(96))
    learned, fixed = (f1_scores(test, labels_of(one, test)) for one in (recognizer, constant))
    assert learned["activity_f1"] > fixed["activity_f1"] + 0.05


def test_predictions_depend_on_neither_labels_nor_company_and_can_be_streamed(recognizer):
    videos = synthetic_videos(3, seed=2)
    together, video = recognizer.predict(videos)[1], videos[1]
    assert_close(
        recognizer.predict([replace(video, activities=None, affordances=None)])[0], together
    )
    state = None
    for index in range(video.segments):
        parsed, state = recognizer.step(video.segment(index), state)
        assert_close([*parsed], [part[index : index + 1] for part in together])


def test_zero_and_nan_boxes_are_missing_and_not_at_the_origin(recognizer):
    boxes = torch.tensor([1.0, 2, 3, 4]).repeat(7, 2, 1)
    seen = torch.tensor([[1, 0, 1, 1, 1, 1, 1], [1, 1, 0, 1, 1, 0, 0]]).T.bool()
    summary = summarize_tracks(boxes * seen[..., None], seen, torch.tensor([5, 2]))
    known = summary.keys.isfinite().all(-1)
    assert_close(summary.keys[known], boxes[0, 0].expand(int(known.sum()), 4))
    assert (known[:3].sum(1) >= 5).all() and not known[3].any()
    assert summary.speeds[:3].eq(0).all()
    assert summary.timing[:, 1].tolist() == pytest.approx([0.8, 0.8, 1, 0])

    (video,) = synthetic_videos(1, seed=3)
    gaps = []
    for filler in 0, torch.nan:
        boxes = video.content.boxes.clone()
        boxes[:, 1] = boxes[:30, 0] = filler
        gaps += recognizer.predict([replace(video, content=Tracks(boxes, video.content.lengths))])
    assert all(part.isfinite().all() for part in gaps[0])
    assert_close(*gaps, rtol=0, atol=0)


def test_unknown_types_single_frames_and_a_person_alone(recognizer):
    boxes = torch.tensor([[[0.1, 0.1, 0.3, 0.6], [0.4, 0.4, 0.5, 0.5]]])
    videos = [
        Video("new type", Tracks(boxes, torch.tensor([1])), ["kettle"]),
        Video("alone", Tracks(boxes[:, :1], torch.tensor([1]))),
    ]
    parsed = recognizer.predict(videos)
    assert [one.affordance.shape[:2] for one in parsed] == [(1, 1), (1, 0)]
    assert_close(torch.cat([one.activity for one in parsed]).sum(1), torch.ones(2))


def test_any_unit_will_do_but_only_that_of_training(recognizer):
    videos = synthetic_videos(4)
    pixels = [replace(v, content=Tracks(512 * v.content.boxes, v.content.lengths)) for v in videos]
    settings = replace(QUICK, epochs=1)
    assert_close(*(VideoRecognizer(settings).fit(some).predict(some) for some in (videos, pixels)))
    with pytest.raises(ValueError, match="expected boxes in the unit of training"):
        recognizer.predict(pixels)


def test_targets_look_one_segment_ahead_and_link_what_is_not_idle():
    tracks = Tracks(torch.ones(2, 3, 4), torch.tensor([1, 1]))
    video = Video("", tracks, [], None, ["null", "a"], [["x", "x"], ["stationary", "x"]])
    targets = targets_of(video, ["a", "null"], ["stationary", "x"])
    assert targets.next_activity.tolist() == [0, -100]
    assert targets.next_affordance.tolist() == [0, 1, -100, -100]
    assert targets.links.view(2, 3, 3).nonzero().tolist() == [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
    ]


def test_an_unknown_label_teaches_no_link_to_be_absent():
    tracks = Tracks(torch.ones(1, 3, 4), torch.tensor([1]))
    video = Video("", tracks, ["cup", "book"], None, [""], [["x", "stationary"]])
    links = targets_of(video, ["a"], ["stationary", "x"]).links
    assert links.view(3, 3).tolist() == [[0, -100, 0], [-100, 0, 0], [0, 0, 0]]

    videos = [video, replace(video, activities=["a"])]
    settings = replace(QUICK, epochs=80, rounds=1, learning_rate=2e-2, camera_moves=0)
    assert VideoRecognizer(settings).fit(videos).predict(videos)[0].adjacency[0, 0, 1] > 0.8


def test_a_subjects_own_labels_never_reach_its_predictions():
    videos, settings = synthetic_videos(4, subjects=2), replace(QUICK, epochs=1)
    spoiled = [replace(v, activities=v.activities[::-1]) if v.subject == "1" else v for v in videos]
    first, second = (left_out_labels(some, settings) for some in (videos, spoiled))
    assert first[::2] == second[::2]
    assert first[1::2] != second[1::2]


def test_video_train_then_predict(run, tmp_path):
    videos = [replace(v, name=f"$\\{k}/..") for k, v in enumerate(synthetic_videos(4, subjects=2))]
    result = run(
        "video", "train", write_tracks("a.npz", videos), "--epochs=2", "--out=run", "--json"
    )
    assert list(result["folds"]) == ["1", "2"]
    assert 0 < result["next_activity_f1"] <= 100
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "run"]

    new = write_tracks("new.npz", videos, activity=None, affordance=None, subject=None)
    found = run("video", "predict", "run", new, "--pictures=drawn", "--json")["videos"]
    expected = labels_of(VideoRecognizer.load("run"), videos)
    assert [one["segments"][-1]["affordance"] for one in found] == [e.now[-1][1:] for e in expected]
    assert len([*(tmp_path / "drawn").iterdir()]) == 4
    for picture in (*result["pictures"], found[0]["picture"]):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")
    assert "needs activities" in run("video", "train", new, "--out=other")
    assert "expected box tracks as in training" in run(
        "video", "predict", "run", write_cad120(tmp_path / "f")
    )


def test_a_video_or_a_person_is_never_on_both_sides(run):
    first, second = synthetic_videos(2, subjects=2)
    write_tracks("a.npz", [first, second, replace(first, name="copy", subject="2")])
    for command in "train", "ablation":
        assert "'copy' of subject 2 is a copy of" in run("video", command, "a.npz")
    with pytest.raises(ValueError, match="'Anna' and 'anna' differ only in case"):
        left_out_labels([replace(first, subject="Anna"), replace(second, subject="anna")])


def test_predict_prints_only_rows_whatever_the_labels(run):
    (video,) = synthetic_videos(1)
    uses = [["c,\nd"] * (video.nodes - 1)] * video.segments
    video = replace(video, name="v\t1", activities=["a\tb"] * video.segments, affordances=uses)
    run("video", "train", write_tracks("a.npz", [video]), "--epochs=1", "--out=run")
    write_tracks("b.npz", [replace(video, object_types=["kettle"] * (video.nodes - 1))])
    _, *rows = run("video", "predict", "run", "b.npz").splitlines()
    cells = ["a\\tb", ", ".join(["c\\,\\nd"] * (video.nodes - 1))] * 2
    assert rows == ["\t".join(["v\\t1", str(k), *cells]) for k in range(video.segments)]
    assert "read as unknown (1): kettle" in run.notes


def test_features_train_and_every_ablation_runs(run, tmp_path):
    words = "video", "ablation", write_cad120(tmp_path), "--epochs=1", "--set=width=8", "--json"
    rows = run(*words)["variants"]
    assert {"no graph", "constant graph", "no joint parsing", "4 rounds"} < rows.keys()
    assert {row["affordance_f1"] <= 100 for row in rows.values()} == {True}


def test_cad120_tracks(run, real_data):
    result = run("video", "train", real_data / "hoi/cad120_tracks.npz", "--json")
    assert result["activity_f1"] >= 70
    assert result["affordance_f1"] >= 75
    assert result["next_activity_f1"] >= 50
    assert result["frame_accuracy"] >= 70
    assert result["streaming_frame_accuracy"] >= 62


def test_rounding_in_the_growth_of_rigid_boxes_is_not_magnified():
    model = (
        VideoRecognizer(VideoSettings(epochs=1, find_segments=False)).fit(synthetic_videos(8)).model
    )
    assert model.node_scales.scale.max() < 1e3
    assert model.edge_scales.scale.max() < 1e3
