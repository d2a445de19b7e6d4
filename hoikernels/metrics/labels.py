"""Scores of predicted labels."""

from collections import Counter
from collections.abc import Sequence


def macro_f1(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """The mean F1 over the classes that occur in either."""
    hits = Counter(a for a, b in zip(truth, predicted, strict=True) if a == b)
    mentions = Counter([*truth, *predicted])
    return sum(2 * hits[name] / count for name, count in mentions.items()) / len(mentions)
