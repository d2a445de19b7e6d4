"""From scores for each frame to labels that do not flicker."""

import numpy as np


def viterbi_labels(scores: np.ndarray, switch_cost: float) -> np.ndarray:
    """The labels with the highest sum of scores, less a cost for each change of label.

    Args:
        scores: [frames, classes], usually log-probabilities.
        switch_cost: In the unit of the scores. At 0, each frame gets its best class.

    Returns:
        A class for each frame.
    """
    totals = np.zeros(scores.shape[1])
    leaders, switches = np.empty(len(scores), int), np.empty(scores.shape, bool)
    for frame, row in enumerate(scores):
        leaders[frame] = totals.argmax()
        switched = totals[leaders[frame]] - switch_cost
        switches[frame] = switched > totals
        totals = np.maximum(totals, switched) + row
    labels, label = np.empty(len(scores), int), totals.argmax()
    for frame in reversed(range(len(scores))):
        labels[frame] = label
        label = leaders[frame] if switches[frame, label] else label
    return labels


def hysteresis_labels(scores: np.ndarray, margin: float, label: int | None = None) -> np.ndarray:
    """Keeps a label until another class beats it by a margin. No later frame is looked at.

    Args:
        scores: [frames, classes], usually log-probabilities.
        margin: In the unit of the scores.
        label: That of the frame before these, if there was one.

    Returns:
        A class for each frame.
    """
    labels = np.empty(len(scores), int)
    for frame, row in enumerate(scores):
        if label is None or row.max() > row[label] + margin:
            label = int(row.argmax())
        labels[frame] = label
    return labels
