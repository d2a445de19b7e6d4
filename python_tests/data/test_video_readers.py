from dataclasses import replace

import numpy as np
import pytest
from sample_videos import write_cad120, write_tracks
from torch.testing import assert_close

from hoikernels.data import read_videos, synthetic_videos


def test_tracks_with_any_number_of_objects_come_back_as_written(tmp_path):
    videos = synthetic_videos(5)
    assert len({video.nodes for video in videos}) > 1
    for found, video in zip(
        read_videos(write_tracks(tmp_path / "a.npz", videos)), videos, strict=True
    ):
        assert_close(vars(found.content), vars(video.content), rtol=0, atol=0)
        assert replace(found, content=None) == replace(video, content=None)


def test_one_object_needs_no_dimension_and_labels_are_optional(tmp_path):
    arrays = {"human_boxes": np.ones((5, 4)), "object_boxes": np.zeros((5, 4)), "lengths": [2, 3]}
    np.savez(tmp_path / "clip.npz", **arrays)
    (video,) = read_videos(tmp_path / "clip.npz")
    assert (video.name, video.nodes, video.segments, video.activities) == ("clip", 2, 2, None)
    np.savez(
        tmp_path / "clip.npz", **arrays, affordance=["Movable ", ""], object_type=["1:Cup"] * 2
    )
    (video,) = read_videos(tmp_path / "clip.npz")
    assert (video.affordances, video.object_types) == ([["movable"], [""]], ["cup"])


def test_an_object_that_enters_later_keeps_its_type_and_nan_is_no_label(tmp_path):
    arrays = {"human_boxes": np.ones((2, 4)), "object_boxes": np.ones((2, 4)), "lengths": [1, 1]}
    np.savez(tmp_path / "a.npz", **arrays, object_type=["", "cup"], activity=[np.nan, 1])
    (video,) = read_videos(tmp_path / "a.npz")
    assert (video.object_types, video.activities[0]) == (["cup"], "")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"lengths": [1, 2]}, "human_boxes: .* lengths of at least 1 that add up to"),
        ({"activity": ["null"]}, "activity: expected numbers or text of shape"),
        ({"object_boxes": None}, "has no array 'object_boxes'"),
        ({"human_boxes": lambda boxes: boxes[:, ::-1]}, "video synthetic 0: frame 0: .* x1 <= x2"),
        ({"human_boxes": lambda boxes: 1e20 * boxes}, "video synthetic 0: frame 0: .* at most 1e"),
        ({"subject": lambda given: np.arange(len(given))}, "video synthetic 0: expected one subj"),
    ],
)
def test_bad_tracks_are_named(changes, complaint, tmp_path):
    good = np.load(write_tracks(tmp_path / "good.npz"))
    changes = {key: new(good[key]) if callable(new) else new for key, new in changes.items()}
    with pytest.raises(ValueError, match=f"a.npz: {complaint}"):
        read_videos(write_tracks(tmp_path / "a.npz", **changes))


def test_cad120_features_land_on_their_nodes_and_edges(tmp_path):
    video = read_videos(write_cad120(tmp_path))[1]
    assert (video.name, video.subject) == ("0510175431", "2")
    assert video.activities == ["reaching", "moving", "pouring"]
    assert video.affordances == [["reachable", "stationary"]] * 3
    nodes, edges = video.content
    assert (nodes.shape, edges.shape) == ((3, 3, 810), (3, 3, 3, 1000))
    assert [nodes[1, 0, 1], nodes[1, 0, 629], nodes[1, 1, 631], nodes[1, 2, 631]] == [
        20,
        -1,
        21,
        22,
    ]
    assert [edges[0, 0, 2, 1], edges[0, 1, 0, 1], edges[0, 1, 2, 401], edges[0, 1, 2, 601]] == [
        2,
        1,
        12,
        21,
    ]
    # A change belongs to the later segment, so that no segment sees the future.
    assert edges[0, ..., 800:].isnan().all()
    assert [edges[1, 0, 0, 801], edges[2, 1, 1, 961]] == [10, 21]


def test_cad120_files_as_people_save_them(tmp_path):
    expected = read_videos(write_cad120(tmp_path))
    for path in tmp_path.rglob("*.txt"):
        text = path.read_text().replace("/", "\\").replace(" ", " \t").replace("\n", " \n\n")
        path.write_text("Exported features\n" + text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "subjects.txt").write_text("video,subject\n510175411,1\n510175431;2\n")
    for found, video in zip(read_videos(tmp_path), expected, strict=True):
        assert_close(found.content, video.content, equal_nan=True)
        assert found.subject == video.subject


def test_cad120_subjects_are_whole_names_or_refused(tmp_path):
    table = write_cad120(tmp_path, "ab") / "subjects.txt"
    table.write_text('Who is in it\n"a","Subject 1",x\nb\tSubject 2\n')
    assert [video.subject for video in read_videos(tmp_path)] == ["Subject 1", "Subject 2"]
    for text, complaint in [
        ("a Subject 1\nb Subject 2", "line 1: expected two words, or a comma"),
        ("a 1\nb 2\na 2", "line 3: a second subject for a"),
        ("", "has no line 'VIDEO SUBJECT' for the video a"),
    ]:
        table.write_text(text)
        with pytest.raises(ValueError, match=f"subjects.txt: {complaint}"):
            read_videos(tmp_path)


def test_a_cad120_segment_listed_twice_is_refused(tmp_path):
    index = write_cad120(tmp_path, "a") / "segments_svm_format/a.txt"
    index.write_text(index.read_text().replace("a_3.txt", "a_2.txt"))
    with pytest.raises(ValueError, match=r"a\.txt: line 4: segment 2 comes twice"):
        read_videos(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("180:1", "181:1", "line 2: expected index:value with an index from 1 to 180"),
        ("630:-1", "630:x", "line 4: could not convert"),
        ("3 1 2:21", "3 2 2:21", "line 3: an earlier line is for the same object"),
        ("3 1 2:21", "13 1", r"line 3: expected ids from 1 up to \[12, 2\]"),
        ("3 1 1 2:1 400:1\n", "", "is the file cut short"),
        ("2 2 2 12", "1000000000 2 2 12", "expected 2 objects as in the video's first"),
        ("2 3 2 1 2:21", "2 3 1 2 2:21", "line 6: an earlier line is for the same"),
        ("630:-1", "630:1e99", "line 4: expected a value within float32"),
    ],
)
def test_a_bad_cad120_file_is_named_with_its_line(old, new, complaint, tmp_path):
    path = write_cad120(tmp_path) / "features_binary_svm_format/0510175411_2.txt"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"0510175411_2.txt: .*{complaint}"):
        read_videos(tmp_path)


def test_files_and_objects_that_are_left_out_are_named(tmp_path):
    folder, notes = write_cad120(tmp_path / "cad"), []
    (folder / "features_binary_svm_format/0510175411_4.txt").touch()
    read_videos(folder, notes.append)
    (video,) = synthetic_videos(1)
    video.content.boxes[:, 1], video.object_types[0] = 0, ""
    read_videos(write_tracks(tmp_path / "a.npz", [video]), notes.append)
    assert notes[0].endswith("lists (1): features_binary_svm_format/0510175411_4.txt")
    assert notes[1].endswith(f"(1): object 0 of video {video.name}")


def test_a_subjects_name_may_hold_spaces_and_commas(tmp_path):
    table = '0510175411 "Anna Smith"\n0510175431, "Smith, Ben"\n'
    (write_cad120(tmp_path) / "subjects.txt").write_text(table)
    assert [video.subject for video in read_videos(tmp_path)] == ["Anna Smith", "Smith, Ben"]
