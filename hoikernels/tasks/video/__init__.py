"""Sub-activities and affordances in videos."""

from hoikernels.tasks.video.labels import ParsedVideo
from hoikernels.tasks.video.recognizer import VideoRecognizer
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.vocabulary import VideoVocabulary

__all__ = ["ParsedVideo", "VideoRecognizer", "VideoSettings", "VideoVocabulary"]
