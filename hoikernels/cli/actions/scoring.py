"""What the commands that score clips share."""

from collections.abc import Collection
from pathlib import Path

from hoikernels._support import processes
from hoikernels.data import ClipSet
from hoikernels.tasks import ActionRecognizer
from hoikernels.tasks.actions.recognizer import Prediction, accuracy


def unchecking(recognizer: ActionRecognizer) -> ActionRecognizer:
    """A `ClipReader` checks the clips' orientation, once, and before any training."""
    recognizer.any_orientation = True
    return recognizer


def percent(test: ClipSet, found: list[Prediction]) -> float:
    return 100 * accuracy(test, [each.label for each in found])


def score_of(recognizer: ActionRecognizer, test: ClipSet) -> float | None:
    return (
        percent(test, recognizer.explain(test, 0, True, shared=True, unknown=False))
        if test.clips
        else None
    )


def without(data: ClipSet, names: Collection[str]) -> ClipSet:
    return data.where(lambda clip: clip.name not in names)


def drawn(
    recognizer: ActionRecognizer, test: ClipSet, found: list[Prediction], folder: Path | None
) -> list[str]:
    if not folder or processes.rank():
        return []
    from hoikernels.tasks.plots.clips import draw_results  # slow to load

    return [f"Drew {path}" for path in draw_results(recognizer, test, found, folder)]
