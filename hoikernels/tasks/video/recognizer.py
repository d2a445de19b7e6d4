"""Recognises and anticipates sub-activities and affordances in videos."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from hoikernels._support.arguments import check_within
from hoikernels.data.io.json_file import converted
from hoikernels.data.videos.video import Video
from hoikernels.metrics import macro_f1
from hoikernels.models.video_features import EncodedVideoGPNN, VideoInputs
from hoikernels.models.video_segmenter import SegmenterNetwork
from hoikernels.nn.gpnn.pieces import State, summed_through_time
from hoikernels.nn.gpnn.tracks import FEATURE_NOISE
from hoikernels.ops.transfer import sent
from hoikernels.tasks.video.batches import (
    PreparedVideo,
    VideoBatch,
    batches_of,
    kinds_of,
    parsed_videos,
    resumed,
    targets_of,
)
from hoikernels.tasks.video.labels import ParsedVideo, VideoLabels, outcomes
from hoikernels.tasks.video.loss import VideoLoss, class_weights
from hoikernels.tasks.video.segmenter import MAX_STRIDE, Segmenter
from hoikernels.tasks.video.segmenter_training import fit_segmenter, stride_for
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.stream import VideoStream
from hoikernels.tasks.video.timeline import SegmentLabeller, Timeline
from hoikernels.tasks.video.vocabulary import VideoVocabulary
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import seeded, shuffled, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, Run
from hoikernels.training.tensor_files import check_shapes

_SEGMENTER = "segmenter."  # in front of the names of its tensors in a run


class VideoRecognizer(Estimator[VideoSettings, Sequence[Video], EncodedVideoGPNN]):
    """Finds the segments of a video, labels each, and anticipates the next.

    `fit` takes videos with labelled segments. `segment` and `stream` then work on tracks without
    boundaries, and `predict` and `step` on given segments.

    Args:
        settings: Default: `VideoSettings()`.
        device: Where it trains and predicts. Results come back on the CPU.

    Attributes:
        names: The classes that probabilities are over, and the known types of object.
        segmenter: None if it was trained on features, or without `find_segments`.

    Examples:
        >>> from hoikernels.data import synthetic_videos
        >>> recognizer = VideoRecognizer().fit(synthetic_videos(32))  # doctest: +SKIP
        >>> (timeline,) = recognizer.segment(synthetic_videos(1, seed=1))  # doctest: +SKIP
        >>> timeline[1].activity  # doctest: +SKIP
        'reaching'
    """

    format = Format("video", 2, VideoSettings, {"find_segments": False})
    names: VideoVocabulary
    segmenter: Segmenter | None = None

    def _fit(self, videos: Sequence[Video], progress: bool, checkpoint: Path | str | None) -> None:
        given, self.names, self.segmenter = self.settings, VideoVocabulary.of(videos), None
        self._fit_gpnn(videos, progress, checkpoint)
        if given.find_segments and self.names.frame_size:
            with seeded(self.device, given.seed):
                self.segmenter = self._new_segmenter(given.stride or stride_for(videos))
            self.segmenter.network.to(self.device)
            fit_segmenter(self.segmenter, videos, self.names, given, checkpoint, progress)

    def _fit_gpnn(
        self, videos: Sequence[Video], progress: bool, checkpoint: Path | str | None
    ) -> None:
        given, names = self.settings, self.names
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
        """Returns the probabilities for the given segments of each video.

        Args:
            videos: With their boundaries. Their labels are not read.
        """
        self.model.eval()
        parsed: list[ParsedVideo] = []
        for chosen in batches_of(map(self._prepared, videos), 256):
            if chosen[0].is_large:
                parsed.append(self._parse_in_pieces(chosen[0]))
            else:
                logits = self.model(VideoBatch(chosen, self.device).inputs)
                parsed += parsed_videos(logits, chosen)
        return parsed

    def score(self, videos: Sequence[Video]) -> float:
        """Returns the macro F1 of the activities, over the given segments.

        Args:
            videos: With their boundaries and labels.
        """
        found = [VideoLabels.predicted(parsed, self.names) for parsed in self.predict(videos)]
        if "activity" not in (pairs := outcomes(videos, found)):
            raise ValueError("there are no labelled activities to score against")
        return macro_f1(*pairs["activity"])

    @torch.no_grad()
    @in_float32()
    def step(self, segment: Video, state: State | None = None) -> tuple[ParsedVideo, State]:
        """Labels one given segment, after those before it.

        Args:
            segment: A video of one segment, as from `Video.segment`.
            state: What the step before returned, or None at the start of a video.

        Returns:
            That segment's part of what `predict` gives, and the new state.
        """
        if segment.segments != 1:
            raise ValueError(f"segment: expected a video of 1 segment, got {segment.segments}")
        return resumed(self.model, self._prepared(segment), state, self.device)

    @torch.no_grad()
    @in_float32()
    def segment(self, videos: Sequence[Video], delay: int | None = None) -> list[Timeline]:
        """Finds and labels the segments of box tracks. Given boundaries and labels are not read.

        Args:
            videos: With tracks in the unit and at the frame rate of training.
            delay: None to use the whole video for each frame. A number of frames gives what
                `stream` would with that delay.

        Returns:
            For each video, a list of `LabelledSegment` in order. They cover every frame, except
            where the person is out of view.
        """
        segmenter, timelines = self._trained_segmenter(), []
        for video in videos:
            self.names.check(video)
            if not len(video.tracks.boxes):
                raise ValueError(f"video {video.name}: has no frames")
            kinds = kinds_of(video.types, self.names.object_types)
            found = segmenter.label(video.tracks.boxes, kinds, delay)
            timelines.append(self._labeller().label(video, found))
        return timelines

    def stream(self, delay: int | None = None) -> VideoStream:
        """Starts a video whose frames arrive one at a time. Each person needs a stream.

        Args:
            delay: The most frames that a label may wait for. It is rounded down to a frame less
                than one to four windows. Default: the longest, which is the most accurate.

        Returns:
            The stream, whose `step` takes each frame.
        """
        segmenter = self._trained_segmenter()
        delay = segmenter.delays[-1] if delay is None else delay
        return VideoStream(segmenter, self._labeller(), self.names, delay)

    def _trained_segmenter(self) -> Segmenter:
        self.model.eval()
        if self.segmenter is None:
            raise ValueError(
                "this run cannot find segments, as it is from an earlier version or was trained "
                "on features or without find_segments; train again on box tracks"
            )
        return self.segmenter

    def _labeller(self) -> SegmentLabeller:
        return SegmentLabeller(self.model, self.names, self.device)

    def _describe(self, run: Run) -> None:
        run.description["names"] = asdict(self.names)
        if self.segmenter:
            run.description["stride"] = self.segmenter.stride
            run.tensors |= self.segmenter.network.state_dict(prefix=_SEGMENTER)

    def _restore(self, run: Run) -> None:
        self.names = converted(run.description.get("names"), VideoVocabulary)
        if "stride" in run.description:
            check_within(
                "stride", stride := converted(run.description["stride"], int), 1, MAX_STRIDE
            )
            own = [name for name in run.tensors if name.startswith(_SEGMENTER)]
            tensors = {name.removeprefix(_SEGMENTER): run.tensors.pop(name) for name in own}
            with torch.device("meta"):
                self.segmenter = self._new_segmenter(stride)
            network = self.segmenter.network
            check_shapes(tensors, {name: t.shape for name, t in network.state_dict().items()})
            network.to_empty(device=self.device).load_state_dict(tensors)

    def _new_segmenter(self, stride: int) -> Segmenter:
        names, given = self.names, self.settings
        sizes = len(names.activities), len(names.object_types), given.width
        return Segmenter(
            SegmenterNetwork(*sizes, given.segmenter_dropout).eval(), stride, names.frame_size
        )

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

    def _parse_in_pieces(self, video: PreparedVideo) -> ParsedVideo:
        whole: list[Tensor] = []
        state, start = None, 0
        for piece in video.pieces():
            parsed, state = resumed(self.model, piece, state, self.device)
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
        # Without affordances no link is known to be true, and the loss would teach that none is.
        has_links = self.model.linked_rounds and self.names.has_affordances
        link_loss = self.settings.link_loss if has_links else "none"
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
            batch = VideoBatch([piece], self.device)
            logits, state = self.model.resume(batch.inputs, state or None)
            return loss(logits, batch), state

        return summed_through_time(of_piece, video.moved(self.settings.camera_moves).pieces())
