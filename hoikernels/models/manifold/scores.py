"""From what the network and the ridge find to class probabilities, and to familiarity."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from hoikernels.models.manifold.gallery import Gallery, Matches

_NEARER_WINS_TIES = 1.00001  # as 1/2 + 1/3 + 1/6 = 1
# Beside the logits of a graph encoder's heads:
_VOTE_WEIGHT, _RIDGE_WEIGHT, _COST_WEIGHT = 0.5, 10.0, 5.0
_SHRINKAGE = 3  # the ridge's scores for a class of n clips fall short by about n / (n + 3)
_TEMPERATURE = 1.5  # brings the mean confidence near the accuracy
# Beside the ridge's scores, where the heads take no part:
_PLAIN_VOTE_WEIGHT, _PLAIN_SHARPNESS = 0.1, 13.0
# Where the familiarity is a half:
_FAR = 0.28  # by so much, the distance to the class exceeds its support
_STILL = 0.4  # of the motion of the class's stillest clip
_JITTER = 0.02  # of a joint at rest, in bone lengths


class ClassScores(NamedTuple):
    """What a `ManifoldClassifier` makes of some clips.

    Attributes:
        probabilities: [clips, classes]. Each row adds up to 1.
        nearest: [clips, k], the numbers of the nearest training clips.
        costs: [clips, k], their DTW costs in rising order, and infinite where there is no clip.
        distances: [clips, classes], to the nearest training clip of each class. The mean distance
            between training clips is about 1.
        familiarity: [clips], from 0 to 1. It is low if the likeliest class is far away for its
            score, or if all its training clips moved far more than the clip does. Only such
            stillness takes it below 0.07.
    """

    probabilities: Tensor
    nearest: Tensor
    costs: Tensor
    distances: Tensor
    familiarity: Tensor


def class_scores(
    matches: Matches, ridge: tuple[Tensor, Tensor] | None, votes: Tensor, gallery: Gallery
) -> ClassScores:
    """`ridge` is what a `LandmarkClassifier` gives, and `votes` the class of each training clip."""
    settings, sizes = gallery.network.settings, gallery.class_sizes
    vote = link_votes(matches, votes, gallery.count)
    # The means that distances are relative to include each clip's to itself.
    unbiased = 1 - 1 / max(len(votes), 2)
    distances = unbiased * matches.class_costs
    if ridge:
        shrunk = sizes / (sizes + _SHRINKAGE)
        fair_ridge = ridge[0] * (shrunk.max() / shrunk)
        distances = (distances + unbiased * ridge[1]) / 2
        support = (gallery.count * fair_ridge - 1) / max(gallery.count - 1, 1)  # 0 by chance
    else:
        support = 1 - distances if settings.encoder_width else torch.ones_like(distances)

    if settings.has_graph_encoder:
        # The heads learn how common each class is, which would bury a class with few clips.
        logits = matches.class_logits - sizes.log() + _VOTE_WEIGHT * vote
        logits += _RIDGE_WEIGHT * fair_ridge if ridge else -_COST_WEIGHT * distances
        probabilities = (logits / _TEMPERATURE).softmax(1)
    elif ridge:
        probabilities = (_PLAIN_SHARPNESS * (ridge[0] + _PLAIN_VOTE_WEIGHT * vote)).softmax(1)
    else:
        probabilities = vote

    motion = (matches.motions[:, None] + _JITTER) / (gallery.least_motions + _JITTER)
    margins = 3 * (motion / _STILL).log()
    if gallery.count > 1:  # one class has nothing to be measured against
        margins = margins.minimum((10 * (_FAR + support - distances)).clamp(min=-2.5))
    familiarity = margins.gather(1, probabilities.argmax(1, keepdim=True))[:, 0].sigmoid()
    return ClassScores(probabilities, matches.nodes, matches.costs, distances, familiarity)


def link_votes(matches: Matches, votes: Tensor, classes: int) -> Tensor:
    """The k-th nearest clip has a vote of its link's probability over k."""
    nodes = matches.nodes
    ranks = torch.arange(1.0, nodes.shape[1] + 1, device=nodes.device)
    shares = (logsigmoid(matches.link_logits) - _NEARER_WINS_TIES * ranks.log()).softmax(1)
    scores = shares.new_zeros(len(nodes), classes)
    for voter, share in zip(votes[nodes].T, shares.T, strict=True):  # in a fixed order
        scores.scatter_add_(1, voter[:, None], share[:, None])
    return scores
