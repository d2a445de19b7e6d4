"""`hoikernels video train` and `ablation`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from hoikernels._support import processes
from hoikernels.cli.common import note, percentages, report_table, sharing
from hoikernels.cli.training_run import Training, training
from hoikernels.cli.video.options import FORMS, Fps, Labels, PersonClass, PersonIds
from hoikernels.data import Video, read_videos
from hoikernels.data.io.files import blaming
from hoikernels.metrics.segments import OVERLAPS
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.video.labels import TASKS
from hoikernels.tasks.video.segmenter_training import CHECKPOINT_SUFFIX
from hoikernels.tasks.video.settings import ABLATIONS
from hoikernels.tasks.video_scores import (
    VideoResult,
    all_scores,
    f1_scores,
    left_out_labels,
    left_out_results,
    subjects_of,
)

Data = Annotated[Path, typer.Argument(help=FORMS)]

_F1_TITLES = {f"{task}_f1": task.replace("_", " ") for task in TASKS}
_FRAME_TITLES = {
    "frame_accuracy": "frame accuracy",
    **{f"segmental_f1_{100 * one:.0f}": f"segmental F1 at {one:.0%}" for one in OVERLAPS},
    "affordance_frame_accuracy": "affordance accuracy",
}


@dataclass
class _Reader:
    labels: Labels = None
    fps: Fps = None
    person_class: PersonClass = None
    person_ids: PersonIds = None

    def labelled(self, data: Path) -> list[Video]:
        kind, ids = self.person_class, self.person_ids or ()
        videos = read_videos(
            data, note, labels=self.labels, fps=self.fps, person_class=kind, person_ids=ids
        )
        if not videos[0].is_segmented:
            raise ValueError(f"{data}: has no labelled segments; a tracker's output needs --labels")
        return videos


@sharing(training, epochs=VideoSettings.epochs)
@sharing(_Reader)
def train_video(
    reader: _Reader,
    job: Training,
    data: Data,
    pictures: Annotated[
        Path | None, typer.Option(help="Folder for the pictures. Default: the run's.")
    ] = None,
) -> None:
    """Score by leaving each subject out in turn. With --out, also train on all and store that."""
    settings = job.settings(VideoSettings())
    job.make_folder(pictures)
    videos = reader.labelled(data)
    subjects, found = subjects_of(videos), []
    with blaming(data):
        if subjects or not job.out:
            found = left_out_results(videos, settings, job.device, True, job.fold_checkpoints())
        if job.out:
            recognizer = VideoRecognizer(settings, job.device).fit(videos, True, job.checkpoint)
            job.store(recognizer, CHECKPOINT_SUFFIX)
    scores = percentages(all_scores(videos, found)) if found else {}
    folds = {
        subject: percentages(
            all_scores(
                [video for video in videos if video.subject == subject],
                [one for video, one in zip(videos, found, strict=True) if video.subject == subject],
            )
        )
        for subject in subjects
    }
    delay = max((result.delay for result in found if result.delay is not None), default=None)
    folder = pictures or job.out
    drawn = processes.on_first(lambda: _draw(videos, found, folder) if found and folder else [])
    names = [*_F1_TITLES, *_FRAME_TITLES, *(f"streaming_{name}" for name in _FRAME_TITLES)]
    facts = {"streaming_delay": delay, "folds": folds, "videos": len(videos), "pictures": drawn}
    job.report(
        {**dict.fromkeys(names), **scores, **facts},
        f"{len(videos)} videos",
        f"Scored by leaving out each of {len(subjects)} subjects."
        if subjects
        else "Not scored: that needs two or more subjects, and one for every video.",
        *_score_lines(scores, delay),
        drawn and f"Pictures: {', '.join(drawn)}",
    )


@sharing(training, omit="out", epochs=VideoSettings.epochs)
@sharing(_Reader)
def ablation(reader: _Reader, job: Training, data: Data) -> None:
    """Score each variant of the paper's Table 4, leaving each subject out in turn."""
    settings, rows = job.settings(VideoSettings()), {}
    videos = reader.labelled(data)
    for name, variant in ABLATIONS.items():
        with blaming(data):
            found = left_out_labels(videos, replace(settings, **variant), job.device, True)
        rows[name] = percentages(f1_scores(videos, found))
    report_table(job.as_json, rows)


def _score_lines(scores: dict[str, float], delay: int | None) -> list[str]:
    given = [
        f"  {title:21}{scores[name]:7.1f}" for name, title in _F1_TITLES.items() if name in scores
    ]
    found = [
        f"  {title:21}{scores[name]:7.1f}{scores[f'streaming_{name}']:12.1f}"
        for name, title in _FRAME_TITLES.items()
        if name in scores
    ]
    heading = f"Without the boundaries:  whole   streaming, up to {delay} frames late"
    return [
        *(["Macro F1 with the true boundaries:", *given] if given else []),
        *([heading, *found] if found else []),
    ]


def _draw(videos: list[Video], found: list[VideoResult], folder: Path) -> list[str]:
    from hoikernels.tasks.plots.videos import draw_confusions, draw_timeline

    paths = folder / "confusion.png", folder / "timeline.png"
    draw_confusions(videos, [result.given for result in found], paths[0])
    shown = max(range(len(videos)), key=lambda index: len(set(videos[index].activities or ())))
    given, whole, streamed, _ = found[shown]
    draw_timeline(videos[shown], given, paths[1], whole, streamed)
    return [*map(str, paths)]
