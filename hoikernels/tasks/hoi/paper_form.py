"""GPNN for images as in its paper: a complete graph, with actions read from the nodes."""

from collections.abc import Sequence

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data import Scene
from hoikernels.models import BoxGPNN, PairMLP
from hoikernels.nn import adjacency_loss, multilabel_loss
from hoikernels.ops.transfer import sent
from hoikernels.tasks.hoi.augmentation import with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch, edges_between, link_targets
from hoikernels.tasks.hoi.form import Form, ParsedScene


class PaperForm(Form):
    """Scores a pair as A_ho p_h p_o. The MLP baseline shares its inputs and its training."""

    def new_model(self) -> BoxGPNN | PairMLP:
        given, widths = self.settings, self.feature_widths
        sizes = self.categories, self.actions, given.width
        if given.structure == "mlp":
            return PairMLP(*sizes, given.dropout, widths)
        return BoxGPNN(*sizes, given.rounds, given.dropout, given.structure, widths)

    def trainable(self, scenes: Sequence[Scene]) -> list[Scene]:
        return [scene for scene in scenes if len(scene.boxes) > len(scene.unannotated)]

    def augmented(self, batch: SceneBatch) -> SceneBatch:
        if any(self.feature_widths) or not self.settings.distractors:
            return batch
        return with_distractors(batch, self.settings.distractors, self.categories)

    def loss(self, model: BoxGPNN | PairMLP, batch: SceneBatch) -> Tensor:
        given, graph = self.settings, hk.Graph.complete(batch.counts)
        outputs = model(**vars(batch.to(graph, self.device)))
        actor, target, action = batch.interactions.T
        is_annotated = ~batch.is_unannotated

        def known(logits: Tensor, targets: Tensor, is_known: Tensor) -> tuple[Tensor, Tensor]:
            if not is_known.all():
                logits = logits[sent(is_known.nonzero()[:, 0], self.device)]
                targets = targets[is_known]
            return logits, sent(targets, self.device)

        if isinstance(model, PairMLP):
            of_edges = torch.zeros(graph.num_edges, self.actions)
            of_edges[edges_between(graph, actor, target), action] = 1
            labelled = known(outputs, of_edges, is_annotated[graph.receivers])
            return multilabel_loss(*labelled, given.label_loss, self.class_weights)
        of_nodes = torch.zeros(len(batch.boxes), 2, self.actions)  # does, and has done to it
        of_nodes[actor, 0, action] = of_nodes[target, 1, action] = 1
        labelled = known(outputs.node_logits, of_nodes, is_annotated)
        is_known = is_annotated[graph.receivers] & is_annotated[graph.senders]
        linked = known(outputs.link_logits, link_targets(graph, batch.interactions), is_known)
        link_loss = given.link_loss if model.gpnn.linked_rounds else "none"
        of_labels = multilabel_loss(*labelled, given.label_loss, self.class_weights)
        return of_labels + adjacency_loss(*linked, link_loss)

    def parse(self, model: BoxGPNN | PairMLP, batch: SceneBatch) -> ParsedScene:
        graph = hk.Graph.complete(batch.counts)
        outputs = model(**vars(batch.to(graph, self.device)))
        is_person = batch.categories == self.person
        is_pair = is_person[graph.receivers] & (graph.receivers != graph.senders)
        actors, targets = graph.receivers[is_pair], graph.senders[is_pair]
        if isinstance(model, PairMLP):
            of_edges = outputs.sigmoid_().cpu()
            links, scores = of_edges.amax(1), of_edges[is_pair]
        else:
            of_nodes, links = (logits.sigmoid().cpu() for logits in outputs)
            does, undergoes = of_nodes.unbind(1)
            scores = does[actors].mul_(links[is_pair, None]).mul_(undergoes[targets])
        return ParsedScene(links, torch.stack([actors, targets], 1), scores, scores[:0])
