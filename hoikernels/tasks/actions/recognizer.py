"""Recognises skeleton actions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, overload

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support import processes
from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.models import ClassScores, ManifoldClassifier
from hoikernels.models.manifold.features import Share
from hoikernels.models.manifold.gallery import encoded
from hoikernels.nn import PackedClips
from hoikernels.tasks.actions import storage
from hoikernels.tasks.actions.arrays import Arrays, labelled_clips
from hoikernels.tasks.actions.episodes import draw_epoch, neighbour_groups
from hoikernels.tasks.actions.mirroring import mirror_classes, with_mirror_images
from hoikernels.tasks.actions.record import TrainingRecord
from hoikernels.tasks.actions.settings import BEFORE_VERSION_3, UNLEARNED, ActionSettings
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import resumes, seeded, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, Run

UNKNOWN = "unknown"  # the label of motion that is unlike any class


class Neighbour(NamedTuple):
    """A training clip that is near the clip being labelled.

    Attributes:
        clip: From a run that holds no clips, it has its label, a number for a name, and no frames.
        cost: Between the two, by DTW.
    """

    clip: Clip
    cost: float


class Prediction(NamedTuple):
    """What a recogniser makes of one clip.

    Attributes:
        label: The likeliest class, or "unknown".
        confidence: That class's probability. For "unknown", it is 1 less the familiarity.
        nearest: Training clips, nearest first.
    """

    label: str
    confidence: float
    nearest: list[Neighbour]


class ActionRecognizer(Estimator[ActionSettings, ClipSet, ManifoldClassifier]):
    """Labels skeleton clips, by the manifold network.

    Wherever it takes clips, they are a `ClipSet` or a list of arrays [time, joints, 2 or 3].

    Args:
        settings: By default, `ActionSettings()`.
        device: Where it trains and predicts. Results come back on the CPU.

    Attributes:
        labels: The classes, as text, in the order of the columns of `probabilities`.
        training: The training clips. Those of a loaded run have labels but no frames, unless it
            was trained with `keep_clips`.
        record: Their skeleton, lengths and other facts, which every run has.
        any_orientation: Unless this is set, bodies that plainly point another way than in
            training, as from a tracker with another up axis, are refused.

    Examples:
        >>> recognizer = ActionRecognizer().fit(arrays, labels)  # doctest: +SKIP
        >>> recognizer.predict(new_arrays)  # doctest: +SKIP
        ['wave', 'unknown']
    """

    # Version 1 paired every bone, and learned nothing.
    format = Format("actions", 3, ActionSettings, {**UNLEARNED, "most_bones": 127})
    any_orientation = False
    training: ClipSet
    record: TrainingRecord
    labels: list[str]

    @overload
    def fit(
        self, data: ClipSet, progress: bool = False, checkpoint: Path | str | None = None
    ) -> Self: ...

    @overload
    def fit(
        self,
        data: Arrays,
        labels: Iterable[object],
        *,
        skeleton: Skeleton | str | None = None,
        subjects: Iterable[object] | None = None,
        progress: bool = False,
        checkpoint: Path | str | None = None,
    ) -> Self: ...

    def fit(self, data: ClipSet | Arrays, *given: Any, **named: Any) -> Self:
        """Trains anew on labelled clips. If that fails, nothing changes.

        Call it as `fit(clip_set, progress=False, checkpoint=None)`, or as `fit(arrays, labels, *,
        skeleton=None, subjects=None, progress=False, checkpoint=None)`.

        Args:
            data: A `ClipSet`, or arrays as `ClipSet.of` takes them.
            given, named: The arguments below.
            labels: Of the arrays: text or numbers.
            skeleton: Of the arrays: a `Skeleton`, or the name of a known one. By default, joints
                that stay close together are joined.
            subjects: Who acts in each array.
            progress: Whether to show bars on standard error.
            checkpoint: A file that is written after each epoch. The same call resumes from it.

        Returns:
            The recogniser itself.
        """
        if isinstance(data, ClipSet):
            return super().fit(data, *given, **named)
        options = {name: named.pop(name) for name in named.keys() & {"progress", "checkpoint"}}
        return super().fit(labelled_clips(data, *given, **named), **options)

    def predict(
        self, data: ClipSet | Arrays, progress: bool = False, *, unknown: bool = True
    ) -> list[Any]:
        """The label of each clip. Any labels that the clips carry are not read.

        Args:
            data: For a `ClipSet` the labels are text, and for arrays they are as `fit` got them.
            progress: Whether to show a bar on standard error.
            unknown: Whether motion unlike any class is "unknown", or gets the likeliest class.

        Returns:
            A label for each clip.
        """
        found = [each.label for each in self.explain(data, 0, progress, unknown=unknown)]
        if isinstance(data, ClipSet):
            return found
        as_given = {str(label): label for label in self.record.labels}
        return [as_given.get(label, label) for label in found]

    @in_float32()
    def explain(
        self,
        data: ClipSet | Arrays,
        nearest: int = 3,
        progress: bool = False,
        shared: bool = False,
        *,
        unknown: bool = True,
    ) -> list[Prediction]:
        """Returns a `Prediction` for each clip: its label, a confidence and its nearest clips.

        Args:
            data: The clips.
            nearest: The most training clips to name.
            progress: Whether to show a bar on standard error.
            shared: Whether every process of `torch.distributed` makes this call, and does a part.
            unknown: As for `predict`.
        """
        data, found = self._checked(data), []
        if clips := data.clips[processes.own_rows(len(data.clips))] if shared else data.clips:
            scores = self.assess(replace(data, clips=clips), progress and not processes.rank())
            near = scores.nearest[:, :nearest], scores.costs[:, :nearest]
            columns = scores.familiarity, *scores.probabilities.max(1), *near
            found = list(zip(*(column.tolist() for column in columns), strict=True))
        predictions = []
        for familiarity, confidence, best, *links in processes.from_all(found) if shared else found:
            nodes = zip(*links, strict=True)
            neighbours = [Neighbour(self._clips[n], cost) for n, cost in nodes if cost < torch.inf]
            if unknown and familiarity < self.settings.least_familiarity:
                predictions.append(Prediction(UNKNOWN, 1 - familiarity, neighbours))
            else:
                predictions.append(Prediction(self.labels[best], confidence, neighbours))
        return predictions

    def probabilities(self, data: ClipSet | Arrays, progress: bool = False) -> Tensor:
        """Returns [clips, classes], in the order of `labels`. Each row adds up to 1.

        Args:
            data: The clips.
            progress: Whether to show a bar on standard error.
        """
        data = self._checked(data)
        if not data.clips:
            return torch.zeros(0, len(self.labels))
        return self.assess(data, progress).probabilities

    @in_float32()
    def assess(self, data: ClipSet | Arrays, progress: bool = False) -> ClassScores:
        """Returns the `ClassScores` of one or more clips: probabilities, distances and familiarity.

        It does not check their orientation, so it suits many windows of one recording.

        Args:
            data: The clips.
            progress: Whether to show a bar on standard error.
        """
        joints = [clip.everyone for clip in self._arranged(data).clips]
        return ClassScores(*(part.cpu() for part in self.model(joints, progress)))

    @overload
    def score(self, data: ClipSet, progress: bool = False) -> float: ...

    @overload
    def score(self, data: Arrays, labels: Iterable[object]) -> float: ...

    def score(self, data: ClipSet | Arrays, *given: Any, **named: Any) -> float:
        """Returns the fraction of clips whose likeliest class is their own. None is "unknown".

        Args:
            data: A labelled `ClipSet`, or arrays.
            given, named: `progress` for a `ClipSet`, and `labels` for arrays.
        """
        if isinstance(data, ClipSet):
            return accuracy(data, self.predict(data, *given, **named, unknown=False))
        return self.score(labelled_clips(data, *given, **named, skeleton=self._skeleton))

    @torch.no_grad()
    @in_float32()
    def distances(self, data: ClipSet | Arrays, progress: bool = False) -> Tensor:
        """Returns DTW costs [clips, training clips], on the CPU. Any mirror images come last.

        Args:
            data: The clips.
            progress: Whether to show a bar on standard error.
        """
        model, clips = self.model, self.packed(self._checked(data))
        blocks = model.gallery.costs(encoded(model.network, clips), progress)
        return torch.cat([costs.cpu() for _, costs in blocks])

    @in_float32()
    def check_orientation(self, data: ClipSet) -> list[str]:
        """Returns the names of the clips whose bodies plainly point another way than in training.

        Args:
            data: The clips. If half of them or more do so, it raises ValueError.
        """
        return [] if self.any_orientation else self.record.check_orientation(data)

    @in_float32()
    def packed(self, data: ClipSet) -> PackedClips:
        """Returns the clips as the network takes them, with their joints in the training order.

        Args:
            data: The clips.
        """
        joints = [clip.everyone for clip in self._arranged(data).clips]
        return self.model.cast.normalized(joints, self.device)

    @property
    def _skeleton(self) -> Skeleton:
        return self.model.cast.skeleton  # type: ignore[return-value]

    def _arranged(self, data: ClipSet | Arrays) -> ClipSet:
        skeleton = self._skeleton
        if not isinstance(data, ClipSet):
            data = ClipSet.of(data, None, skeleton) if len(data) else ClipSet(skeleton)
        return self.record.arranged(data)

    def _checked(self, data: ClipSet | Arrays) -> ClipSet:
        self.check_orientation(data := self._arranged(data))
        return data

    def _fit(self, data: ClipSet, progress: bool, checkpoint: Path | str | None) -> None:
        _check_labelled(data, "train on", "trained on")
        self._keep(TrainingRecord.of(data), ClipSet(data.skeleton, list(data.clips)))
        self._start()
        if checkpoint:
            self._adopt_earlier_settings(checkpoint)
        model, given = self.model, self.settings
        network, clips, classes = model.network, model.gallery.clips, model.gallery.classes

        def epoch() -> list[Sequence[Tensor]]:
            if given.pooling:
                network.fit_mean_curves(clips, classes)
            return draw_epoch(classes, given.batch_size, processes.count())

        network.fit(clips, classes)
        if given.learns and len(self.labels) > 1:
            train(network, given, epoch, model.loss, self._contents(), checkpoint, progress)
        share = Share(processes.own_rows(len(clips)), self._joined, processes.summed)
        model.fit(progress and not processes.rank(), share)

    def _start(self) -> None:
        with seeded(self.device, self.settings.seed):
            self._build()

    def _adopt_earlier_settings(self, checkpoint: Path | str) -> None:
        """A training that began with the defaults of version 2 ends with them."""
        earlier = self.settings.with_earlier_defaults()
        if resumes(checkpoint, earlier, self._contents()):
            self.settings = earlier
            self._start()

    def _joined(self, blocks: list[Tensor]) -> Tensor:
        return torch.cat(processes.from_all(block.cpu() for block in blocks)).to(self.device)

    def _contents(self) -> Iterator[object]:
        yield self.model.cast
        for clip in self._clips:
            yield from (clip.joints, clip.partner, clip.label, clip.subject)

    def _keep(self, record: TrainingRecord, training: ClipSet) -> None:
        self.record, self.training = record, training
        if self.settings.mirror:
            training = with_mirror_images(training, self.settings.mirror_labels)
        self._clips = training.clips
        self.labels = sorted({str(clip.label) for clip in self._clips})
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._classes = torch.tensor([numbers[str(clip.label)] for clip in self._clips])

    def _new_model(self) -> ManifoldClassifier:
        record, given, sizes = self.record, self.settings, (len(self.labels), len(self._clips))
        across = record.orientation.cast.across
        return ManifoldClassifier(
            record.skeleton, *sizes, given, record.people, given.mirror, across
        )

    def _build(self) -> None:
        super()._build()
        classes = self._classes.to(self.device)
        if not len(self._clips[0].joints):  # stand-ins, from a run that holds no clips
            self.model.recall(classes)
            return
        groups, images = neighbour_groups(self._clips), mirror_classes(self.labels)
        joints = [clip.everyone for clip in self._clips]
        self.model.remember(joints, classes, groups.to(self.device), images.to(self.device))

    def _describe(self, run: Run) -> None:
        if self.settings.holds_clips:
            storage.store_clips(run, self.training)
        else:
            storage.store_record(run, self.record)

    def _restore(self, run: Run) -> None:
        if run.description["version"] < 3:
            self.settings = replace(self.settings, **BEFORE_VERSION_3)
        if self.settings.holds_clips:
            clips = storage.stored_clips(run)
            self._keep(TrainingRecord.of(clips), clips)
        else:
            self._keep(*storage.stored_record(run))
        if run.is_first_version:
            tensors = {f"network.{name}": tensor for name, tensor in run.tensors.items()}
            if "network.rolled" in tensors:
                tensors["network.unrolling.rolled"] = tensors.pop("network.rolled")[None]
            no_graph = torch.zeros(len(self._clips), 0, dtype=torch.long)
            run.tensors = tensors | {"neighbours": no_graph, "votes": self._classes}


def accuracy(data: ClipSet, labels: list[str]) -> float:
    """The fraction of the clips whose own labels these are."""
    _check_labelled(data, "score", "scored")
    return sum(a == str(b.label) for a, b in zip(labels, data.clips, strict=True)) / len(labels)


def _check_labelled(data: ClipSet, use: str, used: str) -> None:
    if not data.clips:
        raise ValueError(f"there are no clips to {use}")
    for clip in data.clips:
        if clip.label is None:
            raise ValueError(f"{clip.name}: has no label, so it cannot be {used}")
