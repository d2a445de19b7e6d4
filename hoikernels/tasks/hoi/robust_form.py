"""GPNN for crowded images: edges only to and from people, with actions read from the edges."""

from collections.abc import Sequence

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data import Scene
from hoikernels.models import PairGPNN
from hoikernels.nn import adjacency_loss, multilabel_loss
from hoikernels.ops.transfer import sent
from hoikernels.tasks.hoi.augmentation import with_bystanders, with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch, complete_edges, edges_between, link_targets
from hoikernels.tasks.hoi.form import Form, ParsedScene


class RobustForm(Form):
    """Only the adjacency learns from the boxes that training adds. The rest learns from annotated
    boxes alone, in the midst of that crowd, and so keeps its answers however large it is."""

    def new_model(self) -> PairGPNN:
        given = self.settings
        sizes = self.categories, self.actions, given.width, given.rounds
        return PairGPNN(*sizes, given.dropout, given.structure, self.feature_widths, given.members)

    def trainable(self, scenes: Sequence[Scene]) -> list[Scene]:
        return [s for s in scenes if (s.categories == self.person).sum() > len(s.unannotated)]

    def augmented(self, batch: SceneBatch) -> SceneBatch:
        batch = with_distractors(batch, self.settings.distractors, self.categories)
        return with_bystanders(batch, self.settings.bystanders, self.categories)

    def loss(self, model: PairGPNN, batch: SceneBatch) -> Tensor:
        given, is_person = self.settings, batch.categories == self.person
        truth = torch.cat([batch.interactions, batch.objectless[:, [0, 0, 1]]])
        is_person[truth[:, 0]] = True  # whatever acts needs its edges
        graph = _graph(batch.counts, is_person)
        receivers, senders = graph.receivers, graph.senders
        is_annotated = is_person & ~batch.is_unannotated
        # The adjacency learns on `known` edges, whether a pair interacts on `pairs` of annotated
        # boxes, and the actions on those of the pairs that are `linked`.
        known = (is_annotated[receivers] | is_annotated[senders]).nonzero()[:, 0]
        is_pair = (is_annotated & ~batch.is_added)[receivers] & ~batch.is_added[senders]
        pairs = is_pair.nonzero()[:, 0]
        edges, rows = edges_between(graph, truth[:, 0], truth[:, 1]).unique(return_inverse=True)
        actions = torch.zeros(len(edges), self.actions)
        actions[rows, truth[:, 2]] = 1
        linked = torch.searchsorted(pairs, edges)
        interacts = torch.zeros(len(pairs), 1).index_fill_(0, linked, 1)
        on_host = known, link_targets(graph, truth)[known], pairs, interacts, linked, actions
        known, links, pairs, interacts, linked, actions = (sent(t, self.device) for t in on_host)

        link_loss = given.link_loss if given.structure in ("joint", "initial") else "none"
        members = model(**vars(batch.to(graph, self.device)), pairs=pairs)
        # Each loss is a mean over its own rows, and a link is there twice.
        losses = [
            len(known) / 2 * adjacency_loss(found.adjacency[known], links, link_loss)
            + len(pairs) * multilabel_loss(found.interacts[:, None], interacts, "logistic")
            + len(linked)
            * multilabel_loss(found.actions[linked], actions, given.label_loss, self.class_weights)
            for found in members
        ]
        return torch.stack(losses).mean() / len(batch.counts)

    def parse(self, model: PairGPNN, batch: SceneBatch) -> ParsedScene:
        counts, is_person = batch.counts, batch.categories == self.person
        graph = _graph(counts, is_person)
        scored = is_person[graph.receivers].nonzero()[:, 0]
        actors, targets = graph.receivers[scored], graph.senders[scored]
        scored = sent(scored, self.device)
        logits = model(**vars(batch.to(graph, self.device)), pairs=scored)
        links, scores = (part.cpu() for part in model.probabilities(logits, scored))
        adjacency = torch.zeros(int(counts.square().sum()))
        adjacency[complete_edges(counts, targets, actors)] = links  # an object's row mirrors them
        adjacency[complete_edges(counts, actors, targets)] = links
        objectless, is_loop = torch.zeros(len(is_person), self.actions), actors == targets
        objectless[is_person] = scores[is_loop]
        pairs = torch.stack([actors, targets], 1)
        return ParsedScene(adjacency, pairs[~is_loop], scores[~is_loop], objectless)


def _graph(counts: Tensor, is_person: Tensor) -> hk.Graph:
    """The edges of complete graphs that have a person at either end, in the same order."""
    scene = torch.repeat_interleave(counts)
    people = is_person.nonzero()[:, 0]
    half = hk.Graph.bipartite(scene[people].bincount(minlength=len(counts)), counts)
    ends, count = (people[half.receivers], half.senders), max(len(scene), 1)
    keys = torch.cat([ends[0] * count + ends[1], ends[1] * count + ends[0]]).unique()
    return hk.Graph.from_edge_index(torch.stack([keys % count, keys // count]), len(scene))
