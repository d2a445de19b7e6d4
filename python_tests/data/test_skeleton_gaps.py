"""Joints that a tracker lost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hoikernels.data import ClipSet, synthetic_clips

DATA = synthetic_clips(1, 1)
PELVIS, NECK, ELBOW, HAND, HIP = 0, 1, 5, 6, 7
# One pose, carried unevenly along some metres from the camera.
WALK = DATA.clips[0].joints[0].numpy() + np.arange(6.0)[:, None, None] ** 2 / 10 + [0, 0, 5]
lost_as = pytest.mark.parametrize("mark", [0, np.nan])


def added(joints):
    data = ClipSet(DATA.skeleton)
    data.add("clip", joints)
    return data.clips[0].joints.numpy(), data.filled_joints.get("clip", 0)


@lost_as
@pytest.mark.parametrize("lost", [[HAND], [ELBOW, HAND], [PELVIS], [NECK, HIP]])
def test_lost_joints_move_with_the_body_and_the_others_stay(mark, lost):
    joints = WALK.copy()
    joints[np.ix_([0, 2, 3], lost)] = mark
    found, count = added(joints)
    assert_allclose(found, WALK, atol=1e-5)
    assert count == 3 * len(lost)


@lost_as
@pytest.mark.parametrize(
    ("lost", "beside"), [(HAND, [ELBOW]), (ELBOW, [NECK, HAND]), (PELVIS, [NECK, HIP, 10])]
)
def test_a_joint_that_is_never_found_goes_among_its_neighbours(mark, lost, beside):
    joints, expected = WALK.copy(), WALK.copy()
    joints[:, lost], expected[:, lost] = mark, WALK[:, beside].mean(1)
    found, count = added(joints)
    assert_allclose(found, expected, atol=1e-5)
    assert count == 6


@pytest.mark.parametrize("centre", [PELVIS, NECK, HIP])
@pytest.mark.parametrize("frames", [np.s_[:], np.s_[:1]], ids=["each frame", "the first"])
def test_the_joint_that_a_clip_is_centred_on_is_zero_on_purpose(centre, frames):
    centred = WALK - WALK[frames, centre, None]
    found, count = added(centred)
    assert np.array_equal(found, centred.astype(np.float32)) and count == 0
    joints = centred.copy()
    joints[0, HAND] = joints[4, 10] = 0
    found, count = added(joints)
    assert_allclose(found, centred, atol=1e-5)
    assert count == 2


def test_a_hip_is_lost_even_where_the_origin_is_between_the_hips():
    centred = WALK - WALK[:, [HIP, 10]].mean(1, keepdims=True)
    joints = centred.copy()
    joints[2, HIP] = 0
    assert_allclose(added(joints)[0], centred, atol=1e-5)


def test_a_zero_frame_of_a_centred_clip_is_still_lost():
    centred = WALK - WALK[:, :1]
    assert_allclose(added(centred * (np.arange(6) != 2)[:, None, None])[0], centred, atol=1e-5)


def test_a_flat_clip_has_no_gaps():
    assert added(WALK * [1, 1, 0])[1] == 0
