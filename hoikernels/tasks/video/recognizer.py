"""Recognises and anticipates sub-activities and affordances in videos."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from math import prod
from pathlib import Path

import torch
from torch import Tensor

from hoikernels.data.io.json_file import converted
from hoikernels.data.videos.video import Video
from hoikernels.metrics import macro_f1
from hoikernels.models.video import VideoParse
from hoikernels.models.video_features import EncodedVideoGPNN, VideoInputs
from hoikernels.nn.gpnn.pieces import State, summed_through_time
from hoikernels.nn.gpnn.tracks import FEATURE_NOISE
from hoikernels.ops.transfer import sent
from hoikernels.tasks.video.batches import PreparedVideo, VideoBatch, batches_of, targets_of
from hoikernels.tasks.video.labels import ParsedVideo, VideoLabels, outcomes
from hoikernels.tasks.video.loss import VideoLoss, class_weights
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.vocabulary import VideoVocabulary
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import seeded, shuffled, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, Run


class VideoRecognizer(Estimator[VideoSettings, Sequence[Video], EncodedVideoGPNN]):
    """Labels each segment of a video, and anticipates the next, by GPNN."""

    format = Format("video", 1, VideoSettings)
    names: VideoVocabulary  # of the classes that probabilities are over

    def _fit(self, videos: Sequence[Video], progress: bool, checkpoint: Path | str | None) -> None:
        given, names = self.settings, VideoVocabulary.of(videos)
        self.names = names
        with seeded(self.device, given.seed):
            self._build()
        prepared = [
            replace(self._prepared(v), targets=targets_of(v, names.activities, names.affordances))
            for v in videos
        ]
        with seeded(self.device, given.seed):
            self._fit_scales(next(batches_of(shuffled(prepared), len(prepared))))
        weights = [
            class_weights([v.targets[place] for v in prepared if v.targets], len(classes), given)
            for place, classes in ((0, names.activities), (2, names.affordances))
        ]
        weights = [part.to(self.device) for part in weights]
        train(
            self.model,
            given,
            lambda: batches_of(shuffled(prepared), given.batch_size),
            lambda chosen: self._loss(chosen, weights),
            [names, *(part for v in prepared for part in (*v.rows, v.kinds, *(v.targets or ())))],
            checkpoint,
            progress,
        )

    @torch.no_grad()
    @in_float32()
    def predict(self, videos: Sequence[Video]) -> list[ParsedVideo]:
        """The videos' own labels are not read."""
        self.model.eval()
        parsed: list[ParsedVideo] = []
        for chosen in batches_of(map(self._prepared, videos), 256):
            if chosen[0].is_large:
                parsed.append(self._parse_in_pieces(chosen[0]))
            else:
                parsed += _by_video(self.model(VideoBatch(chosen, self.device).inputs), chosen)
        return parsed

    def score(self, videos: Sequence[Video]) -> float:
        """Macro F1 of the activities. `hoikernels.tasks.video_scores` has the other three."""
        found = [VideoLabels.predicted(parsed, self.names) for parsed in self.predict(videos)]
        if "activity" not in (pairs := outcomes(videos, found)):
            raise ValueError("there are no labelled activities to score against")
        return macro_f1(*pairs["activity"])

    @torch.no_grad()
    @in_float32()
    def step(self, segment: Video, state: State | None = None) -> tuple[ParsedVideo, State]:
        """One segment, after those that gave `state`: its part of what `predict` gives."""
        if segment.segments != 1:
            raise ValueError(f"segment: expected a video of 1 segment, got {segment.segments}")
        model, prepared = self.model, [self._prepared(segment)]
        logits, state = model.resume(VideoBatch(prepared, self.device).inputs, state)
        return _by_video(logits, prepared)[0], state

    def _describe(self, run: Run) -> None:
        run.description["names"] = asdict(self.names)

    def _restore(self, run: Run) -> None:
        self.names = converted(run.description.get("names"), VideoVocabulary)

    def _new_model(self) -> EncodedVideoGPNN:
        names, given = self.names, self.settings
        return EncodedVideoGPNN(
            names.feature_widths,
            len(names.object_types),
            given.width,
            given.dropout,
            (len(names.activities), len(names.affordances)),
            rounds=given.rounds,
            link_widths=[given.link_width] * given.link_layers,
            structure=given.structure,
            node_memory=given.node_memory,
        )

    def _prepared(self, video: Video) -> PreparedVideo:
        self.names.check(video)
        return PreparedVideo.of(video, self.names.object_types, self.names.frame_size)

    def _augmented(self, videos: Sequence[PreparedVideo]) -> VideoBatch:
        return VideoBatch(videos, self.device, self.settings.camera_moves)

    def _resume(self, piece: PreparedVideo, state: State) -> tuple[VideoBatch, VideoParse, State]:
        batch = VideoBatch([piece], self.device)
        return batch, *self.model.resume(batch.inputs, state or None)

    def _parse_in_pieces(self, video: PreparedVideo) -> ParsedVideo:
        whole: list[Tensor] = []
        state: State = ()
        start = 0
        for piece in video.pieces():
            _, logits, state = self._resume(piece, state)
            (parsed,) = _by_video(logits, [piece])
            whole = whole or [part.new_empty(video.segments, *part.shape[1:]) for part in parsed]
            for column, part in zip(whole, parsed, strict=True):
                column[start : start + piece.segments] = part
            start += piece.segments
        return ParsedVideo(*whole)

    def _fit_scales(self, videos: Sequence[PreparedVideo]) -> None:
        is_large = videos[0].is_large
        pieces = videos[0].moved(self.settings.camera_moves).pieces() if is_large else []
        whole = [] if is_large else [self._augmented(videos)]

        def sample() -> Iterator[VideoInputs]:
            for batch in whole or (VideoBatch([piece], self.device) for piece in pieces):
                yield batch.inputs

        self.model.fit_scales(sample, FEATURE_NOISE if videos[0].has_tracks else 0)

    def _loss(self, videos: Sequence[PreparedVideo], weights: Sequence[Tensor]) -> Tensor:
        link_loss = self.settings.link_loss if self.model.linked_rounds else "none"
        if not videos[0].is_large:
            batch = self._augmented(videos)
            loss = VideoLoss.of(batch.targets[:-1], len(batch.labelled_edges), weights, link_loss)
            return loss(self.model(batch.inputs), batch)
        (video,) = videos
        assert video.targets is not None
        *labels, links = video.targets
        known = int((links >= 0).count_nonzero())
        loss = VideoLoss.of([sent(part, self.device) for part in labels], known, weights, link_loss)

        def of_piece(piece: PreparedVideo, state: State) -> tuple[Tensor, State]:
            batch, logits, state = self._resume(piece, state)
            return loss(logits, batch), state

        return summed_through_time(of_piece, video.moved(self.settings.camera_moves).pieces())


def _by_video(logits: VideoParse, videos: Sequence[PreparedVideo]) -> list[ParsedVideo]:
    def pieces(rows: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
        parts = rows.cpu().split([prod(shape) for shape in shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]

    people = [(video.segments,) for video in videos]
    objects = [(video.segments, video.nodes - 1) for video in videos]
    edges = [(video.segments, video.nodes, video.nodes) for video in videos]
    columns = [
        *(pieces(part.softmax(1), people) for part in logits[:2]),
        *(pieces(part.softmax(1), objects) for part in logits[2:4]),
        pieces(logits.link_logits.sigmoid(), edges),
    ]
    return list(map(ParsedVideo, *columns))
