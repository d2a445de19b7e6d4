"""Sub-activities and affordances in videos."""

from hoikernels.tasks.video.labels import ParsedVideo
from hoikernels.tasks.video.recognizer import VideoRecognizer
from hoikernels.tasks.video.result_tables import write_timelines
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.stream import VideoStream
from hoikernels.tasks.video.timeline import LabelledSegment
from hoikernels.tasks.video.vocabulary import VideoVocabulary

__all__ = [
    "LabelledSegment",
    "ParsedVideo",
    "VideoRecognizer",
    "VideoSettings",
    "VideoStream",
    "VideoVocabulary",
    "write_timelines",
]
