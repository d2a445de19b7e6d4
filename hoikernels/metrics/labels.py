"""Scores of predicted labels."""

from collections import Counter
from collections.abc import Sequence


def macro_f1(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """Returns the mean F1, from 0 to 1, over the classes that occur in either list.

    Args:
        truth: A label for each example.
        predicted: As many labels, in the same order.

    Examples:
        >>> macro_f1(["a", "b"], ["a", "c"])
        0.3333333333333333
    """
    hits = Counter(a for a, b in zip(truth, predicted, strict=True) if a == b)
    mentions = Counter([*truth, *predicted])
    return sum(2 * hits[name] / count for name, count in mentions.items()) / len(mentions)
