"""Picks the actors among the bodies that were tracked."""

from collections.abc import Iterable

import numpy as np

from hoikernels.data.skeletons.gaps import found_joints


def actors(
    bodies: Iterable[tuple[np.ndarray, np.ndarray]], frames: int, joints: int
) -> tuple[list[np.ndarray], int]:
    """The one or two bodies that move most, as [frames, joints, 2 or 3], zero where unseen.

    A body is the numbers of the frames that show it, and its poses in them. Also counts the
    further bodies, which are dropped.
    """
    ranked = list(bodies)
    if len(ranked) > 1:
        ranked = [body for body in ranked if found_joints(body[1]).any()]
        ranked.sort(key=lambda body: -_movement(body[1]))
    people = []
    for shown, poses in ranked[:2]:
        person = poses
        if len(shown) < frames:
            person = np.zeros((frames, *poses.shape[1:]), poses.dtype)
            person[shown] = poses
        people.append(person)
    return people or [np.zeros((0, joints, 3))], len(ranked[2:])


def _movement(poses: np.ndarray) -> float:
    """Summed over time, so that neither jitter nor a brief glitch outweighs an action."""
    found = found_joints(poses)[..., None]
    poses = np.where(found, poses, 0)
    poses -= found * (poses.sum(0) / found.sum(0).clip(min=1)).astype(poses.dtype)
    return float(np.vdot(poses, poses))
