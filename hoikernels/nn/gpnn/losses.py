"""The losses of a parse graph."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hoikernels._support.arguments import check_choice

LINK_LOSSES = ("logistic", "l1", "none")
LABEL_LOSSES = ("logistic", "hinge")


def adjacency_loss(link_logits: Tensor, targets: Tensor, kind: str = "l1") -> Tensor:
    """Returns how far an inferred adjacency is from the true one, as a mean over edges.

    Args:
        link_logits: One for each edge, in any shape.
        targets: 1 for a true link and 0 for none, in the same shape.
        kind: The paper's "l1"; "logistic"; or "none", which gives 0.

    Examples:
        >>> adjacency_loss(torch.zeros(4), torch.ones(4))
        tensor(0.5000)
    """
    check_choice("kind", kind, LINK_LOSSES)
    if kind == "logistic":
        return binary_cross_entropy_with_logits(link_logits, targets)
    return (link_logits.sigmoid() - targets).abs().mean() if kind == "l1" else targets.new_zeros(())


def multilabel_loss(
    logits: Tensor, targets: Tensor, kind: str = "hinge", weights: Tensor | None = None
) -> Tensor:
    """Returns a loss that is summed over each row's classes, and then averaged over the rows.

    Args:
        logits: [rows, ..., classes].
        targets: 0 or 1, in the same shape.
        kind: The paper's "hinge", with a margin of 1, or "logistic".
        weights: [classes], which scale each class's positives.

    Examples:
        >>> multilabel_loss(torch.zeros(4, 3), torch.ones(4, 3))
        tensor(3.)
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
