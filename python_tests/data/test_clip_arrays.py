"""Clips from plain arrays, in 2D and 3D, on any graph of joints."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoikernels.data import ClipSet, Skeleton, read_clips, synthetic_clips, write_archive
from hoikernels.data.io.json_file import converted
from hoikernels.data.skeletons.known import SKELETONS

POSES = np.random.default_rng(0).uniform(50, 400, (6, 17, 3))
# A triangle, a separate bone and a lone joint.
PARTS = Skeleton.of([(0, 1), (1, 2), (2, 0), (1, 0), (3, 4)], joints=6)
STORED = Path(__file__).parents[1] / "support/stored_archives"


def test_a_skeleton_may_have_cycles_parts_and_lone_joints():
    assert (len(PARTS.bones), PARTS.joints, PARTS.hips, PARTS.root) == (4, 6, None, None)
    assert converted(json.loads(json.dumps(asdict(PARTS))), Skeleton) == PARTS
    assert Skeleton.of([(2, 0), (2, 1)]).root == 2
    assert Skeleton.of([(0, 1), (2, 3), (3, 4), (4, 2)]).root is None
    with pytest.raises(ValueError, match="cannot tell which joints mirror"):
        PARTS.mirror_order()


@pytest.mark.parametrize(
    ("name", "joints", "bones", "hips"),
    [
        ("coco-17", 17, 19, (11, 12)),
        ("openpose-18", 18, 17, (11, 8)),
        ("openpose-25", 25, 24, (12, 9)),
        ("mediapipe-pose", 33, 35, (23, 24)),
        ("h36m-17", 17, 16, (4, 1)),
    ],
)
def test_the_estimators_bodies_are_symmetric(name, joints, bones, hips):
    skeleton = SKELETONS[name]
    assert (skeleton.joints, len(skeleton.bones), skeleton.hips) == (joints, bones, hips)
    twins, edges = skeleton.mirror_order(), set(map(frozenset, skeleton.bones))
    assert {frozenset(twins[joint] for joint in edge) for edge in edges} == edges


def test_image_coordinates_are_turned_upright_and_get_a_zero_depth():
    data = ClipSet.of([POSES[..., :2], torch.tensor(POSES[:3, :, :2])], np.array([4, 5]), "COCO_17")
    assert (data.dimensions, [clip.label for clip in data.clips]) == (2, ["4", "5"])
    assert_close(data.clips[0].joints, torch.tensor(POSES * [1, -1, 0]).float())
    camera = ClipSet.of([POSES], skeleton=data.skeleton)
    assert camera.dimensions == 3
    assert_close(camera.clips[0].joints, torch.tensor(POSES * [1, -1, -1]).float())
    assert_close(ClipSet.of([POSES]).clips[0].joints, torch.tensor(POSES).float())


def test_joints_of_little_confidence_are_filled():
    sure = POSES[:1].repeat(6, 0) * [1, 1, 0] + [0, 0, 0.9]
    unsure = sure.copy()
    unsure[2, 9] = 999, 999, 0.02
    data = ClipSet.of([sure, unsure], skeleton="coco-17")
    assert (data.dimensions, data.filled_joints) == (2, {"clip 1": 1})
    assert_close(*(clip.joints for clip in data.clips))


def test_lost_joints_of_separate_parts_are_filled():
    joints = POSES[:, :6].copy()
    joints[:, 5] = joints[2, 3:5] = np.nan
    assert ClipSet.of([joints], skeleton=PARTS).clips[0].joints.isfinite().all()


def test_bones_are_found_for_joints_that_come_with_none():
    data = synthetic_clips(2, 1)
    found = ClipSet.of([clip.joints for clip in data.clips]).skeleton
    shared = set(map(frozenset, found.bones)) & set(map(frozenset, data.skeleton.bones))
    assert found.root is not None and len(shared) >= 9  # of 12


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([[]], "one or more clips"),
        ([POSES], "clip 0: expected a list of clips"),
        ([[POSES, POSES[:, :5]]], "clip 1: has shape"),
        ([[POSES, POSES * np.nan]], "clip 1: has no usable frame"),
        ([[POSES[:0]]], "clip 0: has no usable frame"),
        ([[POSES], ["a", "b"]], "labels: expected one for each of the 1 clips, got 2"),
        ([[POSES], None, "openpose-18"], r"clip 0: joints: expected shape \[time, 18"),
        ([[POSES], None, "body"], "skeleton: expected one of coco-17"),
    ],
)
def test_bad_arrays_are_named(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        ClipSet.of(*arguments)


def test_an_archive_keeps_a_flat_clip_of_any_skeleton(tmp_path):
    data = ClipSet.of([POSES[:, :6, :2]], ["wave"], PARTS)
    write_archive(tmp_path / "clips.npz", data)
    for again in map(read_clips, (tmp_path / "clips.npz", STORED / "clips-2.npz")):
        assert (again.skeleton, again.dimensions, again.clips[0].label) == (PARTS, 2, "wave")
        assert again.clips[0].joints.equal(data.clips[0].joints)


def test_an_archive_of_the_first_version_opens():
    data = read_clips(STORED / "clips-1.npz")
    assert data.skeleton == Skeleton.of([(0, 1), (0, 2)], (1, 2))
    assert_close(data.clips[0].joints, torch.tensor(POSES[:, :3]).float())
