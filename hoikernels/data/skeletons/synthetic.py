"""Synthetic skeleton clips."""

import numpy as np
import torch

import hoikernels as hk
from hoikernels.data.skeletons.clips import ClipSet, Skeleton

# name: (parent's joint number, offset at rest). Joint 0 is the pelvis, and these follow it.
_BODY = {
    "neck": (0, (0, 0.5, 0)),
    "head": (1, (0, 0.2, 0)),
    "left elbow": (1, (-0.22, -0.25, 0)),
    "left hand": (3, (0, -0.3, 0)),
    "right elbow": (1, (0.22, -0.25, 0)),
    "right hand": (5, (0, -0.3, 0)),
    "left hip": (0, (-0.1, -0.05, 0)),
    "left knee": (7, (0, -0.45, 0)),
    "left foot": (8, (0, -0.45, 0)),
    "right hip": (0, (0.1, -0.05, 0)),
    "right knee": (10, (0, -0.45, 0)),
    "right foot": (11, (0, -0.45, 0)),
}
# action: {joint: (the rotation vector of its bone at full swing, swings)}
_MOTIONS: dict[str, dict[str, tuple[tuple[float, float, float], int]]] = {
    "wave": {"right elbow": ((0, 0, 1.6), 1), "right hand": ((0, 0, 1.2), 3)},
    "punch": {"right elbow": ((1.4, 0, 0), 1), "right hand": ((0.9, 0, 0), 2)},
    "clap": {"left hand": ((1.3, 0, 0.8), 3), "right hand": ((1.3, 0, -0.8), 3)},
    "kick": {"right knee": ((1.2, 0, 0), 1), "right foot": ((-0.8, 0, 0), 2)},
    "march": {"left knee": ((0.9, 0, 0), 2), "right knee": ((0.9, 0, 0), 3)},
    "bow": {"neck": ((-1.0, 0, 0), 1)},
}


def synthetic_clips(subjects: int = 6, takes: int = 3, seed: int = 0) -> ClipSet:
    """A stick figure doing six actions, each take with its own pace, swing, view and noise.

    Args:
        subjects: How many people, each of their own build.
        takes: Of each action by each of them.
        seed: Of all that is random.

    Returns:
        Labelled 3D clips of 13 joints and 30 to 69 frames.

    Examples:
        >>> len(synthetic_clips(subjects=2, takes=1).clips)
        12
    """
    random = np.random.default_rng(seed)
    bones = [(parent, child) for child, (parent, _) in enumerate(_BODY.values(), 1)]
    found = ClipSet(Skeleton.of(bones, (7, 10)))
    for subject in range(1, subjects + 1):
        build = random.uniform(0.8, 1.2) * random.uniform(0.9, 1.1, len(_BODY))
        for label, motion in _MOTIONS.items():
            for take in range(takes):
                phase = np.linspace(0, 1, random.integers(30, 70)) ** random.uniform(0.6, 1.6)
                turns = [_turning(np.zeros_like(phase)[:, None] + [0, random.uniform(-3, 3), 0])]
                joints = [np.zeros((len(phase), 3)) + random.normal(0, 1, 3)]
                for scale, (name, (parent, offset)) in zip(build, _BODY.items(), strict=True):
                    rotvec, swings = motion.get(name, ((0, 0, 0), 1))
                    swing = random.uniform(0.6, 1.2) * np.sin(np.pi * swings * phase) ** 2
                    posture = random.normal(0, 0.08, 3)
                    turns.append(turns[parent] @ _turning(np.outer(swing, rotvec) + posture))
                    joints.append(joints[parent] + scale * turns[-1] @ offset)
                noisy = random.normal(np.stack(joints, 1), 0.01)
                found.add(f"{label} {subject}.{take}", noisy, label, str(subject))
    return found


def _turning(rotvecs: np.ndarray) -> np.ndarray:
    return hk.so3_exp(torch.from_numpy(rotvecs)).numpy()
