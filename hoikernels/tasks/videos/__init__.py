"""Sub-activities and affordances in videos."""

from hoikernels.tasks.videos.recognizer import ParsedVideo, VideoRecognizer
from hoikernels.tasks.videos.settings import VideoSettings
from hoikernels.tasks.videos.vocabulary import VideoVocabulary

__all__ = ["ParsedVideo", "VideoRecognizer", "VideoSettings", "VideoVocabulary"]
