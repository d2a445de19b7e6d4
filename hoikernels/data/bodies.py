"""Picks the actors among the bodies that a depth camera tracked."""

from collections.abc import Iterable

import numpy as np

from hoikernels.data.clips import usable_frames


def actors(
    bodies: Iterable[tuple[np.ndarray, np.ndarray]], frames: int, joints: int
) -> list[np.ndarray]:
    """The one or two bodies that move most, as [frames, joints, 3], and zero where unseen.

    A body is the numbers of the frames that show it, and its poses in them.
    """
    ranked = list(bodies)
    if len(ranked) > 1:
        ranked.sort(key=lambda body: -_movement(body[1]))
    people = []
    for shown, poses in ranked[:2]:
        person = poses
        if len(shown) < frames:
            person = np.zeros((frames, joints, 3), poses.dtype)
            person[shown] = poses
        people.append(person)
    return people or [np.zeros((0, joints, 3))]


def _movement(poses: np.ndarray) -> float:
    """Summed over time, so that neither jitter nor a brief glitch outweighs an action."""
    poses = poses[usable_frames(poses)]
    if not len(poses):
        return -1
    poses -= poses.sum(0) / len(poses)
    return float(np.vdot(poses, poses))
