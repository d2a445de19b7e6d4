import re

import numpy as np
import pytest
import torch
from sample_clips import ASF, amc_text, g3d_text, msr_text, ntu_text, write_archive, write_files
from torch.testing import assert_close

import hoikernels.data
from hoikernels.data import ClipSet, read_clips
from hoikernels.data.skeletons.skeleton import KINECT, MSR, NTU

JOINTS = np.linspace(0.5, 3, 4 * 20 * 3).reshape(4, 20, 3).round(6)
TEXT = msr_text(JOINTS)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\t").strip(),
        TEXT.replace(" ", ", "),
        TEXT.replace(" ", ";").replace("\n", "\n;;;\n"),
        "\ufeff" + TEXT.replace("\n", "  \n\n"),
        "Take 1 of 3\nx y z confidence\n" + TEXT,
        re.sub(r"\S+", r'"\g<0>"', TEXT).replace(" ", ","),
    ],
    ids=["clean", "crlf", "cr", "tabs", "commas", "semicolons", "bom", "title", "quotes"],
)
def test_msr_files_as_people_save_them(text, tmp_path):
    (tmp_path / "A03_S10_E01_Skeleton3D.TXT").write_bytes(text.encode())
    (clip,) = read_clips(tmp_path).clips
    assert (clip.name, clip.label, clip.subject) == ("a03_s10_e01", "a03", "10")
    assert_close(clip.joints, torch.tensor(JOINTS).float())


def table(heading, line, joints=JOINTS):
    """NaN is an empty cell, as pandas writes it."""
    rows = (
        line.format(x=x, y=y, z=z, row=k, next=k + 1, joint=k % 20, frame=k // 20)
        for k, (x, y, z) in enumerate(joints.reshape(-1, 3))
    )
    return "\n".join([heading, *rows, ""]).replace("nan", "")


TABLES = {
    ",x,y,z": "{row},{x},{y},{z}",
    ",x,y,z,confidence": "{row},{x},{y},{z},1.0",
    ",0,1,2": "{row},{x},{y},{z}",
    ",0,1,2,3": "{row},{x},{y},{z},1.0",
    "0,1,2,3": "{x},{y},{z},1.0",
    "x,y,z": "{x},{y},{z}",
    "x,y,z,c": "{x},{y},{z},",
    "\tx\ty\tz": "{row}\t{x}\t{y}\t{z}",
    "\ufeffTake 1\r\nUnnamed: 0;X (m);Y (m);Z (m)\r": "{row};{x};{y};{z}\r",
    '"","x","y","z"': '"{next}",{x},{y},{z}',
    '"x" "y" "z"': '"{next}" {x} {y} {z}',
    "# x y z": "{x} {y} {z} 1",
    "frame,joint,pos_x,pos_y,pos_z": "{frame},{joint},{x},{y},{z}",
    "c,z,x,y": "1,{z},{x},{y}",
    "": "{row},{x},{y},{z}",
    "joint a b c": "{joint} {x} {y} {z}",
}


@pytest.mark.parametrize("heading", TABLES)
def test_msr_columns_are_found_by_their_heading_and_an_index_is_not_x(heading, tmp_path):
    (tmp_path / "clip.txt").write_text(table(heading, TABLES[heading]))
    (clip,) = read_clips(tmp_path / "clip.txt").clips
    assert_close(clip.joints, torch.tensor(JOINTS).float())


@pytest.mark.parametrize("heading", [",x,y,z", "x,y,z", "0,1,2,3", "\tx\ty\tz"])
@pytest.mark.parametrize("lost", [np.s_[1, 12], np.s_[:, 12], np.s_[:, 0], np.s_[3]], ids=str)
def test_empty_cells_are_lost_joints_and_move_no_row_up(heading, lost, tmp_path):
    joints, expected = np.tile(JOINTS, (5, 1, 1)), ClipSet(MSR)
    joints[lost] = np.nan
    expected.add("clip.txt", joints)
    (tmp_path / "clip.txt").write_text(table(heading, TABLES[heading], joints))
    found = read_clips(tmp_path / "clip.txt")
    assert_close(found.clips[0].joints, expected.clips[0].joints)
    assert found.filled_frames == expected.filled_frames


def test_rows_of_empty_cells_between_frames_are_spacing(tmp_path):
    frames = [msr_text(pose).replace(" ", ",") + ",,,\n" for pose in JOINTS]
    (tmp_path / "clip.txt").write_text("".join(frames * 5))
    (clip,) = read_clips(tmp_path / "clip.txt").clips
    assert_close(clip.joints, torch.tensor(JOINTS).float().repeat(5, 1, 1))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (TEXT[: TEXT.rindex("\n", 0, -1)], "line 79: .* the last frame has 19"),
        (TEXT[:-12], "line 80: expected 4 numbers with decimal points, got 3"),
        ("x y z c\n#N/A" + TEXT[8:], "line 2: value 1 is not a number"),
        (TEXT + "1 2 x 4\n", "line 81: value 3 is not a number"),
        (
            TEXT.replace(" ", ";").replace(".", ","),
            "line 1: expected 4 numbers with decimal points",
        ),
        ("", "no usable frame"),
        (msr_text(0 * JOINTS), "no usable frame"),
        (msr_text(1e20 * JOINTS), "expected at most 1e"),
    ],
    ids=[
        "short frame",
        "short line",
        "first cell",
        "word",
        "decimal commas",
        "empty",
        "zeros",
        "huge",
    ],
)
def test_a_bad_msr_file_is_named(text, complaint, tmp_path):
    (tmp_path / "clip.txt").write_text(text)
    with pytest.raises(ValueError, match=f"clip.txt: .*{complaint}"):
        read_clips(tmp_path / "clip.txt")


def test_missing_frames_are_filled_and_empty_clips_left_out(tmp_path):
    gaps = JOINTS.copy()
    gaps[1], gaps[2, 7, 0] = 0, np.nan
    (tmp_path / "a01_s01_e01_skeleton3D.txt").write_text(msr_text(gaps))
    (tmp_path / "a01_s01_e02_skeleton3D.txt").write_text(msr_text(0 * JOINTS))
    data = read_clips(tmp_path)
    assert (data.filled_frames, data.left_out) == ({"a01_s01_e01": 2}, ["a01_s01_e02"])
    assert_close(data.clips[0].joints, torch.tensor(JOINTS).float())


def test_the_list_of_usual_clips_is_followed(tmp_path):
    for take in (1, 2):
        (tmp_path / f"a01_s01_e0{take}_skeleton3D.txt").write_text(TEXT)
    (tmp_path / "files_used_in_cvpr12_paper.txt").write_text("a01_s01_e02\r\n")
    data = read_clips(tmp_path)
    assert [clip.name for clip in data.clips] == ["a01_s01_e02"]
    assert list(data.skipped) == [str(tmp_path / "a01_s01_e01_skeleton3D.txt")]


def test_an_archive_splits_by_subject(tmp_path):
    data = read_clips(write_archive(tmp_path / "clips.npz", version=1))
    assert [{clip.subject for clip in part.clips} for part in data.split(["02"])] == [{"2"}, {"1"}]
    with pytest.raises(ValueError, match="no clips of subject 7; the subjects are 1, 2"):
        data.split([1, 7])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"lengths": None}, "labels: .* need an array 'lengths'"),
        ({"hips": [3, 99]}, "hips: expected two different joints"),
        ({"lengths": [10**9] * 24}, "joints: .* expected lengths .* that add up"),
        ({"lengths": [1.5] * 24}, "lengths: expected integers, got 1.5"),
        ({"labels": ["one"]}, r"labels: expected numbers or text of shape \[24\]"),
        (
            {"labels": np.array([{}] * 24)},
            "labels: holds Python objects, which are never unpickled",
        ),
        ({"bones": [[0, 1], [2, 13]]}, "bones: expected two different joints from 0 to 12"),
        ({"joints": np.ones((5, 13, 5))}, r"joints: expected shape \[frames, joints, 2 or 3\]"),
        ({"partner": np.ones((5, 13, 3))}, "partner: has 5 frames, so expected lengths"),
        ({"joint_names": ["hip"] * 13}, "joint names: expected 13 different"),
        ({"clip_names": ["one"] * 24}, "24 clips are named 'one'"),
        ({"splits": [1, 2]}, "splits: expected numbers or text of shape"),
        ({"partner": np.ones((5, 13, 3)), "has_partner": [0] * 24}, "partner: has 5 frames"),
        ({"version": 3}, "has format version 3"),
    ],
)
def test_a_bad_archive_is_named(changes, complaint, tmp_path):
    with pytest.raises(ValueError, match=f"clips.npz: {complaint}"):
        read_clips(write_archive(tmp_path / "clips.npz", **changes))


def test_an_archive_as_other_tools_save_it(tmp_path):
    clean = np.load(write_archive(tmp_path / "a.npz"))
    changes = {key: clean[key].astype(float) for key in ("lengths", "bones", "hips")}
    changes["joints"] = np.asfortranarray(clean["joints"].astype(">f8"))
    changes["labels"] = [f"{label}é ".encode() for label in clean["labels"]]
    changes["subjects"] = [np.nan, *clean["subjects"][1:]]
    np.savez_compressed(tmp_path / "b.npz", **changes)
    expected, found = (read_clips(tmp_path / name).clips for name in ("a.npz", "b.npz"))
    assert_close([c.joints for c in found], [c.joints for c in expected], rtol=0, atol=0)
    assert [c.label for c in found] == [f"{c.label}é" for c in expected]
    assert [c.subject for c in found] == [None] + [c.subject for c in expected[1:]]


def test_an_archive_cut_short_is_named(tmp_path):
    path = write_archive(tmp_path / "clips.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"clips\.npz: not a whole"):
        read_clips(path)


def test_an_archive_lists_the_training_subjects_of_its_splits(tmp_path):
    data = read_clips(write_archive(tmp_path / "clips.npz", splits=[[2, 5], [1, 2]]))
    assert [{c.subject for c in part.clips} for part in data.standard_split("1")] == [{"2"}, {"1"}]
    with pytest.raises(ValueError, match="split '2' has no test clip"):
        data.standard_split("2")
    with pytest.raises(ValueError, match="no standard split '3'; the splits are 1, 2"):
        data.standard_split("3")


def test_a_written_archive_is_whole_and_never_replaced(tmp_path):
    poses = np.random.default_rng(0).normal(size=(6, 25, 3))
    data = ClipSet(NTU, splits={"cross-view": frozenset({"pair"})})
    data.add("alone", poses[:2])
    data.add("pair", poses[:3], "hug", "7", poses[3:])
    hoikernels.data.write_archive(tmp_path / "clips.npz", data)
    with pytest.raises(FileExistsError):
        hoikernels.data.write_archive(tmp_path / "clips.npz", ClipSet(NTU, data.clips[:1]))
    again = read_clips(tmp_path / "clips.npz")
    assert (again.skeleton, again.splits) == (NTU, data.splits)
    for a, b in zip(again.clips, data.clips, strict=True):
        assert (a.name, a.label, a.subject) == (b.name, b.label, b.subject)
        assert_close([a.joints, a.partner], [b.joints, b.partner], rtol=0, atol=0)


def test_an_archive_too_large_to_open_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(hoikernels.data.io.npz, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="more than the limit"):
        hoikernels.data.write_archive(tmp_path / "a.npz", hoikernels.data.synthetic_clips(1, 1))
    assert not list(tmp_path.iterdir())


NTU_TEXT = ntu_text([{1: np.ones((25, 3))}])


@pytest.mark.parametrize(
    "files",
    [
        {"take.txt": TEXT},
        {"a01_s01_e01_skeleton3D.txt": TEXT},
        {"monday/take.skeleton": NTU_TEXT},
        {"take/Skeleton 1.xml": g3d_text({1: JOINTS[0]})},
        {"take.amc": amc_text([[0] * 9]), "me.asf": ASF},
        {"take.npz": ""},
    ],
    ids=lambda files: next(iter(files)),
)
def test_class_folders_give_the_labels(files, tmp_path):
    for label in ("clap", "wave"):
        folder = write_files(tmp_path / "unpacked" / label, files | {"._take.txt": "1 x"})
        if "take.npz" in files:
            write_archive(folder / "take.npz", labels=None)
    data = read_clips(write_files(tmp_path, {"README.txt": "1. Stand still"}))
    assert {(clip.name.split("/")[1], clip.label) for clip in data.clips} == {
        ("clap", "clap"),
        ("wave", "wave"),
    }


def test_folders_that_mix_classes_are_not_classes(tmp_path):
    names = [f"s{s}/a0{a}_s0{s}_e01_skeleton3D.txt" for s in (1, 4) for a in (1, 2)]
    files = dict.fromkeys([*names, "s1/a01_s01_e01_skeleton.txt", "notes/1.xml"], TEXT)
    data = read_clips(write_files(tmp_path / "msr", files))
    assert [clip.label for clip in data.clips] == ["a01", "a01", "a02", "a02"]
    assert data.splits["2"] == {"a01_s04_e01", "a02_s04_e01"} and len(data.splits) == 10
    with pytest.raises(ValueError, match="the same clip is also at"):
        read_clips(write_files(tmp_path / "msr/copy", {names[0]: TEXT}).parent)

    for part in ("train", "test"):
        write_archive(write_files(tmp_path / "own" / part, {"a.npz": ""}) / "a.npz")
    assert len({clip.label for clip in read_clips(tmp_path / "own").clips}) == 6


def test_linked_folders_are_followed_once(tmp_path):
    write_files(tmp_path, {"data/clap/1.txt": TEXT, "elsewhere/1.txt": TEXT})
    (tmp_path / "data/wave").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/clap/loop").symlink_to(tmp_path / "data")
    assert [clip.label for clip in read_clips(tmp_path / "data").clips] == ["clap", "wave"]


def test_formats_in_one_folder_are_matched_by_joint_name_or_refused(tmp_path):
    files = {"a/1.txt": TEXT, "b/take/1.xml": g3d_text({1: JOINTS[0, KINECT.order_in(MSR)]})}
    data = read_clips(write_files(tmp_path, files))
    assert_close(data.clips[1].joints[0], data.clips[0].joints[0])
    write_archive(tmp_path / "b/other.npz")
    with pytest.raises(ValueError, match=r"1\.txt: does not go with .*other\.npz"):
        read_clips(tmp_path)


@pytest.mark.parametrize(
    ("train", "test", "layout"),
    [
        ("train", "test", "{part}/{label}/1.txt"),
        ("Training", "VAL", "unpacked/{part}/{label}/1.txt"),
        ("TRAIN", "Test", "test/{label}/{part}/1.txt"),
    ],
)
def test_train_and_test_folders_are_a_split_and_not_classes(train, test, layout, tmp_path):
    labels = ["clap", "wave"]
    names = [layout.format(part=part, label=label) for part in (train, test) for label in labels]
    data = read_clips(write_files(tmp_path, dict.fromkeys(names, TEXT) | {"labels.txt": "clap"}))
    clips = [clip for part in data.standard_split("folders") for clip in part.clips]
    assert [(clip.name, clip.label) for clip in clips] == [*zip(names, labels * 2, strict=True)]


def test_validation_clips_are_neither_trained_on_nor_tested_and_are_archived(tmp_path):
    (tmp_path / "data").mkdir()
    for part in ("train", "val", "test"):
        write_archive(tmp_path / f"data/{part}.npz")
    hoikernels.data.write_archive(tmp_path / "all.npz", read_clips(tmp_path / "data"))
    data = read_clips(tmp_path / "all.npz")
    firsts = [(len(part.clips), part.clips[0].name) for part in data.standard_split("folders")]
    assert firsts == [(24, "train.npz[0]"), (24, "test.npz[0]")]
    assert data.validation == {f"val.npz[{k}]" for k in range(24)}


def test_one_class_may_be_called_train_but_no_clip_lies_outside_a_split(tmp_path):
    data = read_clips(write_files(tmp_path, {"train/1.txt": TEXT, "wave/1.txt": TEXT}))
    assert [clip.label for clip in data.clips] == ["train", "wave"] and not data.splits
    with pytest.raises(ValueError, match=r"wave/1\.txt: is outside the split into test and train"):
        read_clips(write_files(tmp_path, {"test/1.txt": TEXT}))


def test_beside_a_data_sets_files_all_are_read_or_named(tmp_path):
    clips = ["a01_s01_e01_skeleton3D.txt", "anna.txt", "monday/anna.txt", "a01_s01_e02.txt"]
    others = {"a01_s01_e01_skeleton.txt": TEXT, "cut.txt": TEXT[:-12], "notes.txt": "1. Stand"}
    write_files(tmp_path, dict.fromkeys(clips, TEXT) | others | {"b.csv": TEXT, "c.xml": ""})
    write_archive(tmp_path / "other.npz")
    data = read_clips(tmp_path)
    assert {clip.name for clip in data.clips} == {"a01_s01_e01", *clips[1:]}
    assert len(data.splits) == 10
    reasons = {path.rpartition("/")[2]: reason for path, reason in data.skipped.items()}
    assert reasons.keys() == {*others, "b.csv", "c.xml", "other.npz"}
    assert reasons["cut.txt"].startswith("line 80: expected 4 numbers")


def test_among_own_recordings_notes_are_named_and_a_damaged_clip_is_an_error(tmp_path):
    files = {"a/1.txt": TEXT, "b/1.txt": TEXT, "b/notes.txt": "2 takes, by Anna", "b/1.mp4": ""}
    assert len(read_clips(write_files(tmp_path, files)).skipped) == 2
    with pytest.raises(ValueError, match=r"b/2\.txt: line 80"):
        read_clips(write_files(tmp_path, {"b/2.txt": TEXT[:-12]}))


@pytest.mark.parametrize(
    ("up", "stored"),
    [
        ("-y", lambda x, y, z: (x, -y, -z)),
        ("+Z", lambda x, y, z: (x, -z, y)),
        ("-z", lambda x, y, z: (x, z, -y)),
        ("x", lambda x, y, z: (y, -x, z)),
        ("-x", lambda x, y, z: (-y, x, z)),
    ],
)
def test_the_up_axis_comes_from_the_caller_or_the_archive(up, stored, tmp_path):
    joints, expected = (
        np.stack(stored(*JOINTS.transpose(2, 0, 1)), -1),
        torch.tensor(JOINTS).float(),
    )
    (tmp_path / "clip.txt").write_text(msr_text(joints))
    assert_close(read_clips(tmp_path, up=up).clips[0].joints, expected)
    reflected = read_clips(tmp_path, up=up, reflect=True).clips[0].joints
    assert_close(reflected, expected * torch.tensor([1, 1, -1]))
    arrays = {"joints": joints, "partner": joints, "bones": MSR.bones, "hips": MSR.hips}
    np.savez(tmp_path / "a.npz", lengths=[4], up=up, **arrays)
    for given in None, up:
        (clip,) = read_clips(tmp_path / "a.npz", up=given).clips
        assert_close([clip.joints, clip.partner], [expected] * 2)
    with pytest.raises(ValueError, match="up: expected one of y, -y"):
        read_clips(tmp_path, up="down")
