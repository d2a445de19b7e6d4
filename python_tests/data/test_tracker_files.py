"""A tracker's output, its labels, and box tracks without segments."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from sample_videos import write_mot
from torch.testing import assert_close

from hoikernels.data import read_videos, synthetic_videos
from hoikernels.data.videos.video import present

# Two people, of whom the second comes late; a cup that leaves; and a book with a wavering class.
MOT = """\
1,1,10,20,30,40,0.9,0,-1
1,7,50,50,5,5,0.9,41,-1
2,1,11,20,30,40,0.9,0,-1
2,7,50,50,5,5,0.9,41,-1
3,2,60,20,30,40,0.9,0,-1
3,12,70,50,5,5,0.9,0,-1
4,12,71,50,5,5,0.9,73,-1
4,2,61,20,30,40,0.9,0,-1
6,1,15,20,30,40,0.9,0,-1
6,12,72,50,5,5,0.9,73,-1
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_text(tracks=MOT, labels=None, **options):
        Path("take.txt").write_text(tracks)
        Path("labels.csv").write_text(labels or "")
        read_text.notes = []
        options = {"person_class": 0, "labels": labels and "labels.csv", **options}
        return read_videos("take.txt", read_text.notes.append, **options)

    return read_text


def test_each_person_gets_the_objects_of_their_time(read):
    first, second = read()
    assert (first.name, first.person_id, first.first_frame) == ("take", "1", 1)
    assert (first.ids, first.types, first.is_segmented) == (["7", "12"], ["41", "73"], False)
    assert present(first.tracks.boxes).T.int().tolist() == [
        [1, 1, 0, 0, 0, 1],
        [1, 1, 0, 0, 0, 0],
        [0, 0, 1, 1, 0, 1],
    ]
    assert (second.person_id, second.first_frame, second.ids) == ("2", 3, ["12"])
    assert second.tracks.boxes[1].tolist() == [[61, 20, 91, 60], [71, 50, 76, 55]]
    assert read.notes == []


@pytest.mark.parametrize(
    "saved",
    [
        MOT.replace(",", " "),
        "".join(reversed(MOT.splitlines(keepends=True))),
        MOT.replace(",1,", ",1.0,").replace(",0,", ",0.0,"),
        *(
            re.sub(r"[-\d.]+", lambda number, form=form: form % float(number[0]), MOT)
            for form in ("%.2f", "%.18e")
        ),
        "Frame;ID;BB_Left;BB_Top;BB_Width;BB_Height;Conf;Class;x\n"
        + MOT.replace(",", ";").replace(".", ","),
    ],
)
def test_tracks_are_the_same_however_they_were_saved(read, saved):
    for found, video in zip(read(saved), read(), strict=True):
        assert_close(found.tracks.boxes, video.tracks.boxes, equal_nan=True)
        assert (found.ids, found.types) == (video.ids, video.types)


def test_a_header_may_name_corners_and_classes_may_be_words(read):
    text = "label,track_id,frame,x1,y1,x2,y2\nPerson,a,0,1,2,3,4\nCell_Phone,b,0,2,2,3,3\n"
    (video,) = read(text, person_class=None)
    assert (video.types, video.tracks.boxes[0, 0].tolist()) == (["cell phone"], [1, 2, 3, 4])


@pytest.mark.parametrize("no_id", ["-1.00", "-1.000000000000000000e+00", "nan", "None"])
def test_a_box_with_no_id_is_no_track(read, no_id):
    first, _ = read(MOT + f"1,{no_id},1,2,3,4,0.9,41,-1")
    assert (first.ids, len(read.notes)) == (["7", "12"], 1)


@pytest.mark.parametrize("person_class", [None, 2])
def test_cvats_list_of_classes_names_them(tmp_path, person_class):
    (tmp_path / "gt.txt").write_text("1,1,10,20,30,40,1,2,1.0\n1,2,50,50,5,5,1,1,1.0\n")
    (tmp_path / "labels.txt").write_text("Cell_phone\nperson")
    (video,) = read_videos(tmp_path, person_class=person_class)
    assert (video.person_id, video.types) == ("1", ["cell phone"])


def test_people_can_be_named_by_id_and_untracked_boxes_are_announced(read):
    text = "1,5,1,2,3,4,1,-1,-1,-1\n1,6,1,2,3,4,1,-4.2,3.1,0\n1,-1,1,2,3,4,1,-1,-1,-1\n"
    (video,) = read(text, person_class=None, person_ids=[6])
    assert (video.person_id, video.ids, video.types) == ("6", ["5"], [""])
    assert read.notes == ["take.txt: left out the lines with no track id or no box (1): 3"]
    (video,) = read(person_ids=["1"])
    assert video.ids == ["7", "12"]  # another person is no object


@pytest.mark.parametrize(
    ("tracks", "options", "complaint"),
    [
        (MOT, {"person_class": None}, "among 0, 41, 73 with --person-class, or .* --person-id"),
        (MOT, {"person_ids": [3]}, "has no track 3, only 1, 2, 7, 12"),
        (MOT + "2,7,1,1,1,1,1,41,-1", {}, "line 11: expected one box for each id in a frame"),
        (MOT + "7,7,1,1,-1,1,1,41,-1", {}, "line 11: expected a box whose width"),
        (MOT + "7.5,7,1,1,1,1,1,41,-1", {}, "line 11: expected a whole frame number"),
        (MOT + "7,7,1,,1,1,1,41,-1", {}, "line 11: expected numbers"),
        (MOT + "900000000,1,1,1,1,1,1,0,-1", {}, "pass the limit of"),
        ("1,-1,1,2,3,4,1", {}, "holds detections"),
        ("1,2,3", {}, "expected the columns frame, id"),
        ("frame,id,a,b,c,d\n1,1,1,1,1,1", {}, "has no column 'bb_left'"),
    ],
)
def test_bad_tracks_are_refused(read, tracks, options, complaint):
    with pytest.raises(ValueError, match=f"take.txt: .*{complaint}"):
        read(tracks, **options)


def test_a_folder_and_its_labels_come_back_as_written(tmp_path):
    videos = synthetic_videos(3)
    tracks, labels = write_mot(tmp_path, videos)
    for found, video in zip(read_videos(tracks, labels=labels), videos, strict=True):
        assert_close(found.tracks.boxes.nan_to_num(), video.tracks.boxes)
        assert_close(found.tracks.lengths, video.tracks.lengths)
        for name in "name", "object_types", "subject", "activities", "affordances":
            assert getattr(found, name) == getattr(video, name)


@pytest.mark.parametrize(
    ("labels", "fps"),
    [
        ("1,3,Reach\n3,4,reach\n4,7,move", None),
        ("Label;Start frame;End frame\nmove;4;6\nreach;1;2\nreach;3;3", None),
        ("start (s),end (s),name\n0,0.2,reach\n0.2,0.3,reach\n0.3,9,move", 10),
    ],
)
def test_an_end_is_the_last_frame_or_the_next_or_a_time(read, labels, fps):
    (video,) = read(labels=labels, fps=fps, person_ids=[1])
    assert video.tracks.lengths.tolist() == [2, 1, 3]
    assert (video.activities, video.affordances) == (["reach", "reach", "move"], None)
    assert read.notes == []


def test_gaps_are_idle_and_whatever_is_left_out_is_announced(read):
    labels = "person,object,start,end,name\n1,,3,7,read\n,12,4,7,readable\n9,,1,2,sit\n"
    (video,) = read(labels=labels)
    assert (video.activities, video.tracks.lengths.tolist()) == (["null", "read"], [2, 4])
    assert video.affordances == [["stationary", "stationary"], ["stationary", "readable"]]
    assert read.notes == [
        "labels.csv: left out the lines that label no segment of any track (1): 4",
        "labels.csv: left out people without labels (1): person 2 of take",
        "labels.csv: 2 of 6 frames have no label, and count as 'null'",
    ]


@pytest.mark.parametrize(
    ("labels", "ids", "complaint"),
    [
        ("1,3,a", [], "line 1: take has 2 people; add a column 'person'"),
        ("1,4,a\n3,6,b", [1], "line 2: overlaps line 1"),
        ("1,2,a\n2.5,6,b", [1], "line 2: expected whole frame numbers; .* --fps"),
        ("start_time,end_time,name\n1,2,a", [1], "expected frame numbers, .* --fps"),
        ("4,2,a", [1], "line 1: expected a start that is not after the end"),
        ("40,50,a", [1], "labels no frame of person 1 of take"),
    ],
)
def test_bad_labels_are_refused(read, labels, ids, complaint):
    with pytest.raises(ValueError, match=f"labels.csv: {complaint}"):
        read(labels=labels, person_ids=ids)


@pytest.mark.parametrize("unit", ["frame", "(ms)"])
def test_a_frame_rate_is_refused_for_other_units_than_seconds(read, unit):
    with pytest.raises(ValueError, match="--fps is for labels in seconds"):
        read(labels=f"start {unit},end {unit},name\n1,2,a", fps=30)


def test_box_tracks_need_no_lengths(tmp_path):
    arrays = {"human_boxes": np.ones((5, 4)), "object_boxes": np.ones((5, 2, 4))}
    np.savez(tmp_path / "a.npz", **arrays, object_type=["Cup", "book"])
    (video,) = read_videos(tmp_path / "a.npz")
    assert (video.is_segmented, video.types) == (False, ["cup", "book"])
    assert_close(video.tracks.boxes, torch.ones(5, 3, 4))
