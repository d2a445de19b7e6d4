"""Refuses to score videos of a person who was trained on."""

from collections.abc import Sequence

import torch

from hoikernels._support.hashing import digest_of
from hoikernels.data.videos.video import Tracks, Video, present


def check_subjects_apart(videos: Sequence[Video]) -> None:
    """Raises if leaving out a subject would leave that person, or one of their videos, in."""
    spellings: dict[str, str | None] = {}
    owners: dict[str, Video] = {}
    for video in videos:
        plain = " ".join(str(video.subject).casefold().split())
        if (other := spellings.setdefault(plain, video.subject)) != video.subject:
            raise ValueError(
                f"the subjects '{other}' and '{video.subject}' differ only in case or spaces, so "
                "training and test videos may overlap; spell each person's name in one way"
            )
        twin = owners.setdefault(_contents(video), video)
        if twin.subject != video.subject:
            raise ValueError(
                f"training and test videos would overlap: '{video.name}' of subject "
                f"{video.subject} is a copy of '{twin.name}' of subject {twin.subject}"
            )


def _contents(video: Video) -> str:
    if not isinstance(video.content, Tracks):
        return digest_of(video.content, shapes=True)
    boxes = video.content.boxes
    return digest_of([torch.where(present(boxes)[..., None], boxes, 0)], shapes=True)
