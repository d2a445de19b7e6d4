import numpy as np
import pytest
import torch
from sample_clips import msr_text, write_archive
from torch.testing import assert_close

from hoikernels.data import read_clips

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
    ],
    ids=["clean", "crlf", "cr", "tabs", "commas", "semicolons", "bom", "title"],
)
def test_msr_files_as_people_save_them(text, tmp_path):
    (tmp_path / "A03_S10_E01_Skeleton3D.TXT").write_bytes(text.encode())
    (clip,) = read_clips(tmp_path).clips
    assert (clip.name, clip.label, clip.subject) == ("a03_s10_e01", "a03", "10")
    assert_close(clip.joints, torch.tensor(JOINTS).float())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (TEXT[: TEXT.rindex("\n", 0, -1)], "the last frame has 19"),
        (TEXT[:-12], "line 80: expected 4 numbers with decimal points, got 3"),
        (TEXT + "1 2 x 4\n", "line 81: value 3 is not a number"),
        (
            TEXT.replace(" ", ";").replace(".", ","),
            "line 1: expected 4 numbers with decimal points",
        ),
        ("", "no usable frame"),
        (msr_text(0 * JOINTS), "no usable frame"),
        (msr_text(1e20 * JOINTS), "expected at most 1e"),
    ],
    ids=["short frame", "short line", "word", "decimal commas", "empty", "zeros", "huge"],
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
    assert [clip.name for clip in read_clips(tmp_path).clips] == ["a01_s01_e02"]


def test_an_archive_splits_by_subject(tmp_path):
    data = read_clips(write_archive(tmp_path / "clips.npz", version=1))
    assert [{clip.subject for clip in part.clips} for part in data.split(["02"])] == [{"2"}, {"1"}]
    with pytest.raises(ValueError, match="no clips of subject 7; the subjects are 1, 2"):
        data.split([1, 7])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"hips": None}, "has no array 'hips'"),
        ({"hips": [3, 99]}, "hips: expected two different joints"),
        ({"lengths": [10**9]}, "lengths: expected counts that add up"),
        ({"labels": ["one"]}, r"labels: expected numbers or text of shape \[24\]"),
        ({"labels": np.array([{}] * 24)}, "labels: Object arrays cannot be loaded"),
        ({"bones": [[0, 1], [2, 3], [3, 2]]}, "bones: .* one tree"),
        ({"joints": np.ones((5, 13, 2))}, r"joints: expected numbers of shape \[frames, 13, 3\]"),
        ({"version": 2}, "has format version 2"),
    ],
)
def test_a_bad_archive_is_named(changes, complaint, tmp_path):
    with pytest.raises(ValueError, match=f"clips.npz: {complaint}"):
        read_clips(write_archive(tmp_path / "clips.npz", **changes))


def test_an_archive_cut_short_is_named(tmp_path):
    path = write_archive(tmp_path / "clips.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"clips\.npz: not a whole"):
        read_clips(path)
