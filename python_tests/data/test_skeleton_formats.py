"""The NTU, HDM05 and G3D readers."""

import tarfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sample_clips import ASF, amc_text, g3d_text, ntu_text
from torch.testing import assert_close

from hoikernels.data import read_clips
from hoikernels.data.skeletons.skeleton import KINECT, NTU

POSES = np.linspace(-1, 3, 5 * 25 * 3).reshape(5, 25, 3).round(7)
FIRST, SECOND = 72057594037944738, 72057594037944739
NTU_TEXT = ntu_text([{FIRST: pose} for pose in POSES])
MOTION = [
    [0, 0, 0, 0, 0, 0, 0, 0, 0],
    [10, 20, 30, 0, 90, 0, 0, 0, 90],
    [0, 0, 0, 0, 0, 0, 90, 90, 90],
]
AMC = amc_text(MOTION)
XML = g3d_text({3: POSES[0, :20]})

SAVED_FORMS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r") + "\n",
    "tabs": lambda text: text.replace(" ", "\t").strip(),
    "commas": lambda text: text.replace(" ", ","),
    "bom and blank lines": lambda text: "\ufeff" + text.replace("\n", "  \n\n"),
    "title": lambda text: "Take 1 of 3\n" + text,
    "capitals": str.upper,
}
saved_forms = pytest.mark.parametrize("form", SAVED_FORMS.values(), ids=SAVED_FORMS)


def written(path, text):
    path.write_bytes(text.encode())
    return path


def assert_poses(joints, poses):
    assert_close(joints, torch.tensor(np.array(poses)).float())


@saved_forms
def test_ntu_files_as_people_save_them(form, tmp_path):
    data = read_clips(written(tmp_path / "s001c002p008r001a027.SKELETON", form(NTU_TEXT)))
    (clip,) = data.clips
    assert (clip.name, clip.label, clip.subject) == ("S001C002P008R001A027", "A027", "8")
    assert data.skeleton == NTU and clip.partner is None
    assert_poses(clip.joints, POSES)


@given(st.floats(-12, 12), st.sampled_from("feg"), st.integers(0, 12), st.integers(1, 150))
def test_numbers_are_rounded_as_python_rounds_them(tmp_path, value, style, digits, spaces):
    words = [[f"{value * k / 25:.{digits}{style}}", "+1", f"{k / 7:.{k % 10}f}"] for k in range(25)]
    text = ntu_text([{1: words}]).replace(" 190", " " * spaces + "190")
    (clip,) = read_clips(written(tmp_path / "clip.skeleton", text)).clips
    assert clip.joints[0].equal(torch.tensor([[float(word) for word in row] for row in words]))


def test_ntu_bodies_are_followed_by_exact_id_and_those_that_move_most_kept(tmp_path):
    slow, chair = POSES / 2, POSES[0] + 5
    frames = [{7: chair, FIRST: slow[t], SECOND: POSES[t]} for t in range(5)]
    frames[1], frames[3] = (dict(reversed(frames[t].items())) for t in (1, 3))
    del frames[2][FIRST]
    data = read_clips(written(tmp_path / "clip.skeleton", ntu_text([{}, {}, *frames])))
    assert_poses(data.clips[0].joints, POSES[[0, 0, 0, 1, 2, 3, 4]])
    assert_poses(data.clips[0].partner, slow[[0, 0, 0, 1, 2, 3, 4]])
    assert data.filled_frames == {"clip.skeleton": 3}
    assert data.dropped_bodies == {"clip.skeleton": 1}


def test_lost_frames_and_joints_do_not_count_as_movement(tmp_path):
    chair = [POSES[0] * scale for scale in (9, 0, 9, np.nan, 9)]
    chair[2][7:12] = 0
    frames = [{1: chair[t], 2: POSES[t], 3: 0 * POSES[t]} for t in range(5)]
    (clip,) = read_clips(written(tmp_path / "clip.skeleton", ntu_text(frames))).clips
    assert_poses(clip.joints, POSES)
    assert_poses(clip.partner, [chair[0]] * 5)


def test_ntu_standard_splits(tmp_path):
    for name in ("C001P001", "C002P003", "C003P019"):
        written(tmp_path / f"S001{name}R001A001.skeleton", NTU_TEXT)
    written(tmp_path / "S001C001P002R001A001.skeleton", ntu_text([{}, {}]))
    written(tmp_path / "missing.txt", "1 file has no body\n")
    data = read_clips(tmp_path)
    assert data.left_out == ["S001C001P002R001A001"]
    for split, subjects in [("cross-subject", ["1", "19"]), ("cross-view", ["3", "19"])]:
        train, test = data.standard_split(split)
        assert [clip.subject for clip in train.clips] == subjects and len(test.clips) == 1
    written(tmp_path / "S018C001P045R001A061.skeleton", NTU_TEXT)
    with pytest.raises(ValueError, match="no standard split 'cross-view'"):
        read_clips(tmp_path).standard_split("cross-view")


BAD_NTU = {
    "line 1: claims 1000000000 frames, more than": "1000000000" + NTU_TEXT[1:],
    "line 1: expected the frame count, a whole": "-5" + NTU_TEXT[1:],
    "line 141: ends in frame 6 of 6": "6" + NTU_TEXT[1:],
    "line 114: goes on after the 4 frames": "4" + NTU_TEXT[1:],
    "line 141: expected 12 numbers with decimal points, got 11": NTU_TEXT[:-2],
    "line 3: expected a body id": NTU_TEXT.replace(str(FIRST), "7.2E+16"),
    "line 4: expected 25 joints, got 20": NTU_TEXT.replace("\n25\n", "\n20\n"),
    "line 5: value 1 is not a number": NTU_TEXT.replace("-1.0 ", "-1.0x "),
    "line 3: expected 10 numbers": NTU_TEXT.replace(".", ","),
    "line 5: value 2 is not a number": NTU_TEXT.replace("-1.0 ", "-1.0 +"),
    "line 30: expected 10 numbers": NTU_TEXT.replace("\n1\n", "\n2\n"),
    "line 30: body 1 is in this frame twice": ntu_text([{1: POSES[0], "01": POSES[1]}]),
    "line 1: found no frame count": "<html>",
    "line 1: not plain text": "\0".join(NTU_TEXT),
    "has no usable frame": "0\n",
}


@pytest.mark.parametrize("complaint", BAD_NTU)
def test_a_bad_ntu_file_is_named_with_its_line(complaint, tmp_path):
    with pytest.raises(ValueError, match=f"clip.skeleton: {complaint}"):
        read_clips(written(tmp_path / "clip.skeleton", BAD_NTU[complaint]))


@saved_forms
def test_hdm05_angles_become_joints(form, tmp_path):
    written(tmp_path / "HDM_bd.asf", form(ASF))
    written(tmp_path / "HDM_bk.asf", "another actor's")
    path = tmp_path / "HDM_bd_kickL1Reps_001_120.AMC"
    path.write_bytes(form("# ?\n" + AMC).encode().replace(b"?", "ü".encode("latin-1")))
    data = read_clips(path)
    (clip,) = data.clips
    assert (clip.label, clip.subject, data.splits) == (
        "kickL1Reps",
        "bd",
        {"standard": {clip.name}},
    )
    assert data.skeleton.names == ("hip centre", "left hip", "right hip", "left ankle", "left knee")
    # The thigh's own x and y are the world's y and z.
    tenths = [
        [[0, 0, 0], [1, 0, 0], [-1, 0, 0], [1, -7, 0], [1, -4, 0]],
        [[10, 20, 30], [10, 20, 29], [10, 20, 31], [7, 16, 29], [10, 16, 29]],
        [[0, 0, 0], [1, 0, 0], [-1, 0, 0], [5, -3, 0], [5, 0, 0]],
    ]
    assert_poses(clip.joints * 10, tenths)


def test_amc_in_radians_with_a_lost_frame_and_its_asf_one_folder_up(tmp_path):
    written(tmp_path / "07.asf", ASF)
    (tmp_path / "walk").mkdir()
    motion = np.array([[0, 0, 0, 0, 0, 0, 0, 0, np.pi / 2]] * 3)
    motion[1, 7] = np.inf
    data = read_clips(written(tmp_path / "walk/07_01.amc", ":RADIANS\n" + amc_text(motion)))
    assert_poses(data.clips[0].joints[:, 3], [[0.1, -0.4, -0.3]] * 3)
    assert data.filled_frames == {"07_01.amc": 1}


def test_another_actors_skeleton_is_never_used(tmp_path):
    written(tmp_path / "HDM_bk.asf", ASF)
    with pytest.raises(ValueError, match=r"120\.amc: expected its skeleton in HDM_bd\.asf"):
        read_clips(written(tmp_path / "HDM_bd_kick_001_120.amc", AMC))


BAD_AMC = {
    "line 12: frame 3 ends with no line for 'ltibia'": AMC[: AMC.rindex("ltibia")],
    "line 12: expected 2 numbers": AMC[: AMC.rindex(" 90\nltibia")],
    "line 7: value 2 is not a number": AMC.replace(" 20 ", " x "),
    "line 5: expected a frame number, or a bone": AMC.replace("ltibia", "tail"),
    "line 6: expected a frame number before": AMC.replace("\n2\n", "\n"),
}
BAD_ASF = {
    "line 34: ends with no :hierarchy": ASF[: ASF.index(":hierarchy")],
    "line 38: the hierarchy has no 'end'": ASF[: ASF.index("    lhipjoint lfemur")],
    "line 2: length: expected 1 number": ASF.replace("0.254", "0,254"),
    "line 6: orientation: expected 0 0 0": ASF.replace("orientation 0", "orientation 9"),
    "line 20: the block that starts here has no 'length'": ASF.replace("length 3", ""),
    "line 32: axis: expected three angles": ASF.replace("90 XYZ", "90"),
    "line 33: dof: expected some of": ASF.replace("dof rx ry", "dof rx l"),
    "line 29: name: expected one that no other": ASF.replace("name lfemur", "name ltibia"),
    "line 37: 'lfemur tail' has an unknown": ASF.replace("lfemur ltibia", "lfemur tail"),
    "line 35: the hierarchy does not join": ASF.replace("lhipjoint lfemur", "ltibia lfemur"),
    "line 35: expected the bones lhipjoint": ASF.replace("lhipjoint", "pelvis"),
}


@pytest.mark.parametrize("complaint", [*BAD_AMC, *BAD_ASF])
def test_a_bad_amc_or_asf_file_is_named_with_its_line(complaint, tmp_path):
    written(tmp_path / "actor.asf", BAD_ASF.get(complaint, ASF))
    blamed = "clip.amc" if complaint in BAD_AMC else "actor.asf"
    with pytest.raises(ValueError, match=f"{blamed}: {complaint}"):
        read_clips(written(tmp_path / "clip.amc", BAD_AMC.get(complaint, AMC)))


def test_g3d_frames_are_read_in_the_order_of_their_numbers(tmp_path):
    poses = POSES[:, :20]
    for t in range(5):
        bodies = {} if t == 2 else {9: poses[0], 3: poses[t]}
        written(tmp_path / f"Skeleton {t + 8}.XML", "\ufeff" + g3d_text(bodies))
    data = read_clips(tmp_path)
    assert data.skeleton == KINECT and data.filled_frames == {tmp_path.name: 1}
    assert_poses(data.clips[0].joints, poses)
    assert_poses(data.clips[0].partner, poses[[0] * 5])
    written(tmp_path / "Skeleton 08.xml", XML)
    with pytest.raises(ValueError, match="are both frame 8"):
        read_clips(tmp_path)


BAD_XML = {
    "line 26: broken XML, or cut short": XML[:-25],
    "line 2: a DOCTYPE and its entities are refused": XML.replace(
        "\n", '\n<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;&a;">]>', 1
    ),
    "line 25: <X> is not a number": XML.replace("-1.0<", "-1,0<"),
    "line 22: joint 'tail' is repeated, or not": XML.replace("Head", "Tail"),
    "line 5: has no hip centre": "\n".join(x for x in XML.split("\n") if "HipCenter" not in x),
    "line 6: <Position> has no <Z>": XML.replace("Z>", "W>"),
    "line 1: expected <ArrayOfSkeleton>": "<Actions/>",
    "larger than the limit of 1 MB": XML + " " * 2**20,
}


@pytest.mark.parametrize("complaint", BAD_XML)
def test_a_bad_g3d_file_is_named_with_its_line(complaint, tmp_path):
    written(tmp_path / "Skeleton 1.xml", BAD_XML[complaint])
    with pytest.raises(ValueError, match=f"{tmp_path.name}: Skeleton 1.xml: {complaint}"):
        read_clips(tmp_path)


def test_a_real_g3d_frame(real_data):
    (clip,) = read_clips(real_data / "skeletons/Skeleton 113.xml").clips
    assert clip.joints.shape == (1, 20, 3) and clip.partner is None
    assert_poses(clip.joints[0, 0], [-0.0172204543, -0.05478927, 2.81899643])


def test_real_hdm05_actors_stand_on_the_floor_and_kick_with_the_named_leg(real_data, tmp_path):
    with tarfile.open(real_data / "skeletons/hdm05_11.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    data = read_clips(tmp_path)
    assert [len(part.clips) for part in data.standard_split("standard")] == [67, 44]
    assert len({clip.label for clip in data.clips}) == 11
    head, left, right = map(data.skeleton.names.index, ("head", "left toes", "right toes"))
    kicks = [clip.joints[..., 1] for clip in data.clips if clip.label == "kickLFront1Reps"]
    assert kicks
    for height in kicks:
        assert 1.4 < height[0, head] < 1.9
        assert height[:, right].abs().median() < 0.1 and height[:, left].max() > 0.9


def test_too_many_frames_or_bones_are_refused(tmp_path, monkeypatch):
    for module in ("hdm05", "g3d"):
        monkeypatch.setattr(f"hoikernels.data.skeletons.{module}.MAX_FRAMES", 2)
    for frame in range(3):
        written(tmp_path / f"{frame}.xml", XML)
    with pytest.raises(ValueError, match="more than the limit of 2 frames"):
        read_clips(tmp_path)
    written(tmp_path / "clip.asf", ASF)
    with pytest.raises(ValueError, match="line 10: has more than the limit of 2 frames"):
        read_clips(written(tmp_path / "clip.amc", AMC))
    written(tmp_path / "clip.asf", ":bonedata\n" + "begin\n" * 500)
    with pytest.raises(ValueError, match="line 129: has more than the limit of 128 joints"):
        read_clips(tmp_path / "clip.amc")
