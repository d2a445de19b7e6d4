import json
import tarfile
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from hoikernels.data import ClipSet, Skeleton, read_clips
from hoikernels.data.skeletons.skeleton import KINECT, MSR, NTU, joint_name

LEGS = [(0, 1), (0, 2)]


def numbered(skeleton):
    """One clip, in which a joint's x is its number."""
    data = ClipSet(skeleton)
    joints = np.arange(skeleton.joints)[:, None] + np.tile([0, 1, 1], (2, 1, 1))
    data.add("clip", joints, partner=-joints)
    return data


@pytest.mark.parametrize("skeleton", [KINECT, MSR, NTU])
def test_known_skeletons_are_recognised_and_mirrored(skeleton):
    assert Skeleton.of(reversed(skeleton.bones), skeleton.hips).names == skeleton.names
    assert Skeleton.of(skeleton.bones, reversed(skeleton.hips)).names is None
    assert Skeleton.of(**json.loads(json.dumps(asdict(skeleton)))) == skeleton
    assert skeleton.mirror_order() == replace(skeleton, names=None).mirror_order()
    twin = skeleton.mirror_order()[skeleton.names.index("left wrist")]
    assert skeleton.names[twin] == "right wrist"


def test_the_ntu_skeleton_has_its_makers_bones():
    pairs = "1-2 2-21 21-3 3-4 21-5 5-6 6-7 7-8 21-9 9-10 10-11 11-12 1-13 13-14 14-15 15-16 1-17"
    pairs += " 17-18 18-19 19-20 8-23 23-22 12-25 25-24"
    assert {f"{a + 1}-{b + 1}" for a, b in NTU.bones} == set(pairs.split())


@pytest.mark.parametrize("name", ["HandLeft", "LEFT_HAND", "LHand", "hand.L", "left hand"])
def test_joint_names_have_one_spelling(name):
    assert joint_name(name) == "left hand"


@pytest.mark.parametrize(
    ("source", "order"),
    [
        (MSR, [6, 3, 2, 19, 0, 7, 9, 11, 1, 8, 10, 12, 4, 13, 15, 17, 5, 14, 16, 18]),
        (NTU, [0, 1, 20, *range(3, 20)]),
        (replace(KINECT, names=None), list(range(20))),
    ],
)
def test_joints_are_put_in_kinect_order_by_name(source, order):
    data = numbered(source).arranged_like(KINECT)
    assert data.skeleton == KINECT
    assert data.clips[0].joints[0, :, 0].tolist() == order
    assert data.clips[0].partner.equal(-data.clips[0].joints)


def test_names_outrank_equal_bones():
    names = list(KINECT.names)
    names[4:8], names[8:12] = names[8:12], names[4:8]
    (clip,) = numbered(replace(KINECT, names=tuple(names))).arranged_like(KINECT).clips
    assert clip.joints[0, 4, 0] == 8


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [(replace(MSR, names=None), KINECT, "only named joints"), (KINECT, NTU, "it has no neck")],
)
def test_joints_that_cannot_be_matched_are_refused(source, target, reason):
    with pytest.raises(ValueError, match=f"another joint order; {reason}"):
        numbered(source).arranged_like(target)


@pytest.mark.parametrize(
    "bones",
    [
        [*LEGS, (0, 3), (3, 4), (3, 5), (3, 6)],
        [*LEGS, (1, 3)],
        [*LEGS, (1, 3), (1, 4), (2, 5), (2, 6)],
        [*LEGS, (0, 3), (3, 4), (3, 5), (5, 6)],
    ],
    ids=["head like arms", "unequal legs", "two toes", "unequal arms"],
)
def test_mirroring_is_never_guessed(bones):
    with pytest.raises(ValueError, match="cannot tell which joints mirror"):
        Skeleton.of(bones, (1, 2)).mirror_order()


def test_names_settle_mirroring():
    names = ["pelvis", "l_hip", "r_hip", "neck", "r_hand", "head", "l_hand"]
    skeleton = Skeleton.of([*LEGS, (0, 3), (3, 4), (3, 5), (3, 6)], (1, 2), names)
    assert skeleton.mirror_order() == [0, 2, 1, 3, 6, 5, 4]


def test_real_msr_and_kinect_clips_agree_on_sides_and_axes(real_data, tmp_path):
    with tarfile.open(real_data / "skeletons/msr_action3d.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    joint = KINECT.names.index
    for path, right_handed in [
        (tmp_path, "a05"),
        (real_data / "skeletons/g3d_recut.npz", "PunchRight"),
    ]:
        clips = read_clips(path).arranged_like(KINECT).clips
        pose = torch.stack([clip.joints[0] for clip in clips]).mean(0)
        assert pose[joint("right shoulder"), 0] - pose[joint("left shoulder"), 0] > 0.2
        assert pose[joint("head"), 1] - pose[joint("left foot"), 1] > 1.3
        punches = [clip.joints for clip in clips if clip.label == right_handed]
        reach = torch.stack([p[0, 0, 2] - p[..., 2].amin(0) for p in punches]).mean(0)
        assert reach[joint("right hand")] > reach[joint("left hand")] + 0.2  # towards the camera
