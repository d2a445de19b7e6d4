"""Finds clips that were trained on, whatever they are now called."""

from hoikernels._support.hashing import digest_of
from hoikernels.data import Clip, ClipSet


def copies(test: ClipSet, training: ClipSet) -> dict[str, str]:
    """For each test clip with the very coordinates of a training clip, that one's name."""
    if not test.clips:
        return {}
    trained = {_digest(clip): clip.name for clip in training.clips}
    digests = {clip.name: _digest(clip) for clip in test.arranged_like(training.skeleton).clips}
    return {name: trained[digest] for name, digest in digests.items() if digest in trained}


def _digest(clip: Clip) -> str:
    return digest_of([clip.everyone.float() + 0.0])  # the sum turns -0.0 into 0.0
