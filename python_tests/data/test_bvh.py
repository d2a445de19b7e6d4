"""BVH motion capture."""

import numpy as np
import pytest
import torch
from sample_keypoints import BVH
from torch.testing import assert_close

from hoikernels.data import read_clips

# Of the root, left hip, left knee and right hip. The axes turn with the joint, in the file's order.
PLACES = [
    [[0, 0, 0], [1, 0, 0], [1, -4, 0], [-1, 0, 0]],
    [[5, 6, 7], [5, 7, 7], [5, 7, 3], [5, 5, 7]],
    [[0, 0, 0], [1, 0, 0], [3, 0, 0], [-1, 0, 0]],
]


def read(text, folder):
    (folder / "take.BVH").write_bytes(text.encode())
    return read_clips(folder / "take.BVH")


@pytest.mark.parametrize(
    "text",
    [BVH, "\ufeff" + BVH.replace("\n", "\r\n\r\n"), BVH.replace("\n", "\r").replace(" ", "\t")],
    ids=["clean", "windows", "tabs"],
)
def test_angles_and_position_channels_become_places(text, tmp_path):
    data = read(text, tmp_path)
    assert_close(data.clips[0].joints, torch.tensor(PLACES).float())
    assert data.skeleton.names == ("hips", "left up leg", "left leg", "right up leg")
    assert (data.skeleton.bones, data.skeleton.hips) == (((0, 1), (1, 2), (0, 3)), (1, 3))


def test_a_position_channel_left_at_zero_keeps_the_offset(tmp_path):
    (clip,) = read(
        BVH.replace("0 -4 0\n5", "0 0 0\n5").replace("0 -4 0\n0", "0 0 0\n0").replace("-2", "0"),
        tmp_path,
    ).clips
    assert_close(clip.joints[:2], torch.tensor(PLACES[:2]).float())


def test_position_channels_in_use_replace_the_whole_offset(tmp_path):
    text = BVH.replace("OFFSET 0 0 0", "OFFSET 0 90 0").replace("5 6 7", "5 0 7")
    (clip,) = read(text, tmp_path).clips
    assert clip.joints[:, 0].tolist() == [[0, 0, 0], [5, 0, 7], [0, 0, 0]]


def test_names_need_not_be_in_utf_8(tmp_path):
    (tmp_path / "a.bvh").write_bytes(BVH.replace("rig:", "Skelett\xe4:").encode("latin-1"))
    assert read_clips(tmp_path / "a.bvh").skeleton.hips == (1, 3)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("Frames: 3", "Frames: 4", "states 4 frames, but has 3"),
        ("-2 45", "-2", "line 30: expected 11 numbers"),
        ("OFFSET 1 0 0", "OFFSET 1 0", "line 8: OFFSET: expected three numbers"),
        ("2 Yposition", "2 Yscale", "line 13: CHANNELS: expected such as Xposition"),
        ("CHANNELS 3", "CHANNELS 4", "line 9: CHANNELS: expected their number"),
        ("}\nMOTION", "MOTION", "closing brace"),
        ("MOTION", "ROOT b\nMOTION", "line 25: expected one ROOT"),
        ("MOTION", "", "expected MOTION"),
    ],
)
def test_a_bad_file_is_named(old, new, complaint, tmp_path):
    with pytest.raises(ValueError, match=f"take.BVH: .*{complaint}"):
        read(BVH.replace(old, new), tmp_path)


def test_a_real_take_agrees_with_scipy(real_data):
    data = read_clips(real_data / "skeletons/cmu_01_01.bvh")
    expected = np.load(real_data / "skeletons/cmu_01_01_positions.npz")["positions"]
    assert_close(data.clips[0].joints, torch.tensor(expected).float(), rtol=0, atol=1e-4)
    assert (data.skeleton.hips, data.skeleton.mirror_order()[20]) == ((2, 7), 27)
