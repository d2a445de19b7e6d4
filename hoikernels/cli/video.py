"""`hoikernels video`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from hoikernels._support import processes
from hoikernels.cli.common import (
    Device,
    Json,
    chosen_device,
    escaped,
    group,
    note,
    report,
    report_table,
    row,
    sharing,
)
from hoikernels.cli.training_run import Training, training
from hoikernels.data import Video, read_videos
from hoikernels.data.io.files import blaming
from hoikernels.data.io.notices import announce
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.video.labels import TASKS, VideoLabels
from hoikernels.tasks.video.settings import ABLATIONS
from hoikernels.tasks.video_scores import f1_scores, labels_of, left_out_labels, subjects_of

app = group("Recognise and anticipate activities and affordances in videos.")

Data = Annotated[Path, typer.Argument(help="Box tracks (.npz), or a folder of CAD-120 features.")]


def _percentages(videos: list[Video], found: list[VideoLabels]) -> dict[str, float]:
    return {name: 100 * score for name, score in f1_scores(videos, found).items()}


@app.command("train")
@sharing(training, epochs=VideoSettings.epochs)
def train_video(
    job: Training,
    data: Data,
    pictures: Annotated[
        Path | None, typer.Option(help="Folder for the pictures. Default: the run's.")
    ] = None,
) -> None:
    """Score by leaving each subject out in turn. With --out, also train on all and store that."""
    settings = job.settings(VideoSettings())
    job.make_folder(pictures)
    videos = read_videos(data, note)
    subjects, found = subjects_of(videos), []
    with blaming(data):
        if subjects or not job.out:
            found = left_out_labels(videos, settings, job.device, True, job.fold_checkpoints())
        if job.out:
            job.store(VideoRecognizer(settings, job.device).fit(videos, True, job.checkpoint))
    scores = _percentages(videos, found) if found else {}
    folds = {
        subject: _percentages(
            [video for video in videos if video.subject == subject],
            [one for video, one in zip(videos, found, strict=True) if video.subject == subject],
        )
        for subject in subjects
    }
    folder = pictures or job.out
    drawn = processes.on_first(lambda: _draw(videos, found, folder) if found and folder else [])
    unscored = dict.fromkeys(f"{task}_f1" for task in TASKS)
    job.report(
        {**unscored, **scores, "folds": folds, "videos": len(videos), "pictures": drawn},
        f"{len(videos)} videos",
        f"Macro F1, leaving out each of {len(subjects)} subjects:"
        if subjects
        else "Not scored: that needs two or more subjects, and one for every video.",
        *(f"  {name[:-3].replace('_', ' '):17}{score:5.1f}" for name, score in scores.items()),
        drawn and f"Pictures: {', '.join(drawn)}",
    )


def _draw(videos: list[Video], found: list[VideoLabels], folder: Path) -> list[str]:
    from hoikernels.tasks.plots.videos import draw_confusions, draw_timeline

    paths = folder / "confusion.png", folder / "timeline.png"
    draw_confusions(videos, found, paths[0])
    shown = max(range(len(videos)), key=lambda index: len(set(videos[index].activities or ())))
    draw_timeline(videos[shown], found[shown], paths[1])
    return [*map(str, paths)]


@app.command("ablation")
@sharing(training, omit="out", epochs=VideoSettings.epochs)
def ablation(job: Training, data: Data) -> None:
    """Score each variant of the paper's Table 4, leaving each subject out in turn."""
    settings, rows = job.settings(VideoSettings()), {}
    videos = read_videos(data, note)
    for name, variant in ABLATIONS.items():
        with blaming(data):
            found = left_out_labels(videos, replace(settings, **variant), job.device, True)
        rows[name] = _percentages(videos, found)
    report_table(job.as_json, rows)


@app.command("predict")
def predict_video(
    run: Annotated[Path, typer.Argument(help="A folder made by `video train --out`.")],
    files: Annotated[
        list[Path], typer.Argument(help="Box tracks, or folders of CAD-120 features.")
    ],
    pictures: Annotated[Path | None, typer.Option(help="Folder for each one's timeline.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label each segment of new videos, and anticipate the next, with a stored run."""
    recognizer = VideoRecognizer.load(run, chosen_device(device))
    results: list[dict[str, Any]] = []
    lines = ["video\tsegment\tactivity\taffordances\tnext activity\tnext affordances"]
    for path in files:
        videos = read_videos(path, note)
        with blaming(path):
            found = labels_of(recognizer, videos)
        types = {kind for video in videos for kind in video.object_types}
        new = sorted(types - {"", *recognizer.names.object_types})
        announce(note, f"{path}: types of object not met in training, and read as unknown", new)
        for video, labels in zip(videos, found, strict=True):
            segments = [
                dict(zip(TASKS, (now[0], now[1:], then[0], then[1:]), strict=True))
                for now, then in zip(*labels, strict=True)
            ]
            results.append(
                {"video": video.name, "objects": video.object_types, "segments": segments}
            )
            for index, (now, then) in enumerate(zip(*labels, strict=True)):
                lines.append("\t".join([row(video.name, index), _cells(now), _cells(then)]))
            if pictures:
                from hoikernels.tasks.plots.videos import draw_timeline

                name = f"{len(results)}-{quote(video.name, safe=' ')[:100]}.png"
                draw_timeline(video, labels, pictures / name)
                results[-1]["picture"] = str(pictures / name)
    report(as_json, {"videos": results}, *lines)


def _cells(labels: list[str]) -> str:
    """The activity, and the affordances in one cell, where a comma within a label is escaped."""
    activity, *affordances = map(escaped, labels)
    return f"{activity}\t" + ", ".join(label.replace(",", "\\,") for label in affordances)
