"""The skeletons that have names: those of pose estimators, and those of the Kinect data sets."""

import re
from itertools import pairwise

from hoikernels.data.skeletons.skeleton import KINECT, MSR, NTU, Skeleton


def bones_of(chains: str) -> list[tuple[int, int]]:
    """In chains such as "5-7-9, 6-8", a bone joins each joint to the next."""
    each = chains.replace(",", " ").split()
    return [bone for chain in each for bone in pairwise(map(int, chain.split("-")))]


def _skeleton(names: str, chains: str) -> Skeleton:
    return Skeleton.of(bones_of(chains), names=names.split())


def _both_sides(parts: str) -> str:
    return " ".join(f"{side}_{part}" for part in parts.split() for side in ("left", "right"))


COCO_17 = _skeleton(
    f"nose {_both_sides('eye ear shoulder elbow wrist hip knee ankle')}",
    "0-1-3-5-7-9 0-2-4-6-8-10 5-11-13-15 6-12-14-16 1-2 5-6 11-12",
)
_OPENPOSE_ARMS = "nose neck r_shoulder r_elbow r_wrist l_shoulder l_elbow l_wrist"
_OPENPOSE_REST = "r_hip r_knee r_ankle l_hip l_knee l_ankle r_eye l_eye r_ear l_ear"
OPENPOSE_18 = _skeleton(
    f"{_OPENPOSE_ARMS} {_OPENPOSE_REST}", "1-2-3-4 1-5-6-7 1-8-9-10 1-11-12-13 1-0-14-16 0-15-17"
)
OPENPOSE_25 = _skeleton(
    f"""{_OPENPOSE_ARMS} mid_hip {_OPENPOSE_REST}
    l_big_toe l_small_toe l_heel r_big_toe r_small_toe r_heel""",
    "8-1-2-3-4 1-5-6-7 8-9-10-11-22-23 11-24 8-12-13-14-19-20 14-21 1-0-15-17 0-16-18",
)
MEDIAPIPE_POSE = _skeleton(
    "nose l_eye_inner l_eye l_eye_outer r_eye_inner r_eye r_eye_outer "
    + _both_sides(
        "ear mouth shoulder elbow wrist pinky index thumb hip knee ankle heel foot_index"
    ),
    """0-1-2-3-7 0-4-5-6-8 9-10 11-12 23-24 11-13-15-17-19 15-19 15-21 12-14-16-18-20 16-20 16-22
    11-23-25-27-29-31 27-31 12-24-26-28-30-32 28-32""",
)
MEDIAPIPE_HAND = _skeleton(
    "wrist thumb_cmc thumb_mcp thumb_ip thumb_tip "
    + " ".join(
        f"{finger}_{part}"
        for finger in ("index_finger", "middle_finger", "ring_finger", "pinky")
        for part in ("mcp", "pip", "dip", "tip")
    ),
    "0-1-2-3-4 0-5-6-7-8 9-10-11-12 13-14-15-16 0-17-18-19-20 5-9-13-17",
)
H36M_17 = _skeleton(
    """hip_centre r_hip r_knee r_ankle l_hip l_knee l_ankle spine shoulder_centre neck head
    l_shoulder l_elbow l_wrist r_shoulder r_elbow r_wrist""",
    "0-1-2-3 0-4-5-6 0-7-8-9-10 8-11-12-13 8-14-15-16",
)

# These give a camera's coordinates: x to the right, y down, and any z away from it.
_OF_ESTIMATORS = {
    "coco-17": COCO_17,
    "openpose-18": OPENPOSE_18,
    "openpose-25": OPENPOSE_25,
    "mediapipe-pose": MEDIAPIPE_POSE,
    "mediapipe-hand": MEDIAPIPE_HAND,
    "h36m-17": H36M_17,
}
SKELETONS = {**_OF_ESTIMATORS, "kinect": KINECT, "msr": MSR, "ntu": NTU}


def known_skeleton(name: str) -> Skeleton:
    """One of `SKELETONS`. Letter case and punctuation do not matter."""
    for known, skeleton in SKELETONS.items():
        if known.replace("-", "") == re.sub(r"[-_ ]", "", name.lower()):
            return skeleton
    raise ValueError(f"skeleton: expected one of {', '.join(SKELETONS)}, got '{name}'")


def usual_up(skeleton: Skeleton, dimensions: int) -> str:
    """The axis that points up in keypoints that do not say."""
    return "-y" if dimensions == 2 or skeleton in _OF_ESTIMATORS.values() else "y"


def usual_confidence(skeleton: Skeleton | None) -> float:
    """Below it a joint is lost. MediaPipe rates visibility, and places hidden joints well."""
    return 0 if skeleton == MEDIAPIPE_POSE else 0.1
