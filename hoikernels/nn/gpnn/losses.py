"""The losses of a parse graph."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hoikernels._support.arguments import check_choice

LINK_LOSSES = ("logistic", "l1", "none")
LABEL_LOSSES = ("logistic", "hinge")


def adjacency_loss(link_logits: Tensor, targets: Tensor, kind: str = "l1") -> Tensor:
    """The mean over edges. The paper's is "l1", between the adjacency and the true one."""
    check_choice("kind", kind, LINK_LOSSES)
    if kind == "logistic":
        return binary_cross_entropy_with_logits(link_logits, targets)
    return (link_logits.sigmoid() - targets).abs().mean() if kind == "l1" else targets.new_zeros(())


def multilabel_loss(
    logits: Tensor, targets: Tensor, kind: str = "hinge", weights: Tensor | None = None
) -> Tensor:
    """Summed over each row's classes, then the mean over rows.

    The paper's is "hinge", with a margin of 1. `weights` scale each class's positives.
    """
    check_choice("kind", kind, LABEL_LOSSES)
    if kind == "logistic":
        total = binary_cross_entropy_with_logits(
            logits, targets, reduction="sum", pos_weight=weights
        )
    else:
        missed = targets * (1 - logits).relu() * (1 if weights is None else weights)
        total = (missed + (1 - targets) * (1 + logits).relu()).sum()
    return total / max(len(logits), 1)
