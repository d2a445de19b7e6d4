"""Writes synthetic keypoints as pose estimators and their users' scripts do."""

import json

import numpy as np

from hoikernels.data.skeletons.known import COCO_17

NAMES = [name.replace(" ", "_") for name in COCO_17.names]


def pixels(frames=6, joints=17, seed=0, at=300):
    """[frames, joints, 3]: x and y of a body that drifts, and a confidence."""
    random = np.random.default_rng(seed)
    body = random.uniform(at - 100, at + 100, (joints, 2))
    places = body + random.normal(0, 2, (frames, joints, 2)).cumsum(0)
    return np.dstack([places, random.uniform(0.5, 1, (frames, joints))]).round(2)


def csv_text(header, rows):
    lines = [header, *rows] if header else rows
    return "".join(",".join(map(str, line)) + "\n" for line in lines).replace("nan", "")


def wide_csv(poses, **columns):
    """A row for each pose, after the `columns`, each of which has a cell for every pose."""
    header = [*columns, *(f"{name}_{axis}" for name in NAMES for axis in ("x", "y", "conf"))]
    rows = zip(*columns.values(), *poses.reshape(len(poses), -1).T, strict=True)
    return csv_text(header, list(rows))


def coco_results(poses, **others):
    return [
        {"image_id": frame, "category_id": 1, "keypoints": pose.ravel().tolist(), **others}
        for frame, pose in enumerate(poses)
    ]


def openpose_frame(*poses, key="pose_keypoints_2d"):
    people = [
        {"person_id": [-1], key: pose.ravel().tolist(), "face_keypoints_2d": []} for pose in poses
    ]
    return json.dumps({"version": 1.3, "people": people})


# Two hips and a leg, whose knee slides as well as turns.
BVH = """\
HIERARCHY
ROOT rig:Hips
{
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT rig:LeftUpLeg
  {
    OFFSET 1 0 0
    CHANNELS 3 Xrotation Yrotation Zrotation
    JOINT rig:Left Leg
    {
      OFFSET 0 -4 0
      CHANNELS 2 Yposition Xrotation
      End Site
      {
        OFFSET 0 -3 0
      }
    }
  }
  JOINT rig:RightUpLeg {
    OFFSET -1 0 0
    CHANNELS 0
  }
}
MOTION
Frames: 3
Frame Time: .1
0 0 0 0 0 0 0 0 0 -4 0
5 6 7 90 90 0 0 0 0 -4 0
0 0 0 0 0 0 90 0 90 -2 45
"""
