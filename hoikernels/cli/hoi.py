"""`hoikernels hoi`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from tqdm import tqdm

from hoikernels.cli.changes import Changes, changed
from hoikernels.cli.common import (
    Device,
    Epochs,
    Json,
    Out,
    Seed,
    chosen_device,
    group,
    report,
    report_table,
)
from hoikernels.cli.training_run import training
from hoikernels.data import SceneSet, read_triplets, with_features, write_triplets
from hoikernels.data.annotations import scenes_of
from hoikernels.data.features import feature_files
from hoikernels.data.files import blaming
from hoikernels.data.photo_files import open_photo, photos_in
from hoikernels.tasks import InteractionDetector, InteractionSettings, evaluate, photos
from hoikernels.tasks.ablations import IMAGE_ABLATIONS
from hoikernels.tasks.detections import described, triplets_of

app = group("Find human-object interactions in images.")

Train = Annotated[Path, typer.Argument(help="V-COCO or HICO-DET annotations to train on (JSON).")]
FeatureFolder = Annotated[
    Path | None, typer.Option(help="A folder with each image's boxes and features, as .npz.")
]
Images = Annotated[
    Path | None, typer.Option(help="A folder of the photos, to extract features into --features.")
]
Detector = Annotated[
    str | None,
    typer.Option(help=f"A box detector's name or folder. Default: {photos.DEFAULT_DETECTOR}."),
]


def _read(
    paths: list[Path],
    features: Path | None,
    images: Path | None,
    detector: str | None,
    device: torch.device,
) -> list[SceneSet]:
    """The training set, and any test set."""
    if (images and not features) or (detector and not images):
        raise ValueError("--detector needs --images, which needs --features to keep its results in")
    sets = []
    for path in paths:
        triplets = read_triplets(path)
        with blaming(path):
            sets.append(scenes_of(triplets))
    with blaming(paths[-1]):
        sets[-1].check_names(sets[0].categories, sets[0].actions)
    if features:  # refuses a test image that would get a training image's file
        feature_files(features, [scene for data in sets for scene in data.scenes])
    if images and features:
        name = detector or photos.DEFAULT_DETECTOR
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        finder = photos.BoxDetector(sets[0].categories, name, device=device)
        return [photos.with_appearance(data, images, features, finder, True) for data in sets]
    return [with_features(data, features) if features else data for data in sets]


@app.command("train")
def train_hoi(
    train: Train,
    test: Annotated[Path | None, typer.Option(help="Annotations to score.")] = None,
    out: Out = None,
    features: FeatureFolder = None,
    images: Images = None,
    detector: Detector = None,
    epochs: Epochs = InteractionSettings.epochs,
    changes: Changes = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train GPNN, and score it by pair mAP."""
    settings = changed(InteractionSettings(epochs=epochs, seed=seed), changes)
    with training(device, out) as job:
        paths = [train, test] if test else [train]
        scenes, *held_out = _read(paths, features, images, detector, job.device)
        with blaming(train):
            task = InteractionDetector(settings, job.device).fit(scenes, True, job.checkpoint)
        with blaming(test):
            score = 100 * task.score(held_out[0]) if held_out else None
        job.store(task)
        tested = sum(len(data.scenes) for data in held_out)
        boxes = "given" if features else "true"
        job.report(
            as_json,
            {"map": score, "train_images": len(scenes.scenes), "test_images": tested},
            f"{len(scenes.scenes)} images",
            held_out and f"Pair mAP on the {boxes} boxes of {tested} images: {score:.1f}",
        )


@app.command()
def ablation(
    train: Train,
    test: Annotated[Path, typer.Option(help="Annotations to score.")],
    features: FeatureFolder = None,
    epochs: Epochs = InteractionSettings.epochs,
    changes: Changes = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train and score each variant of the paper's Table 4, and the MLP baseline."""
    settings = changed(InteractionSettings(epochs=epochs, seed=seed), changes)
    with training(device, None) as job:
        scenes, held_out = _read([train, test], features, None, None, job.device)
        rows = {}
        for name, variant in IMAGE_ABLATIONS.items():
            task = InteractionDetector(replace(settings, **variant), job.device)
            rows[name] = {"map": 100 * task.fit(scenes, progress=True).score(held_out)}
        report_table(as_json, rows)


@app.command("evaluate")
def evaluate_hoi(
    truth: Annotated[Path, typer.Argument(help="V-COCO or HICO-DET annotations (JSON).")],
    detections: Annotated[
        Path, typer.Argument(help="Detections (JSON); or a run, to parse the true boxes with.")
    ],
    features: FeatureFolder = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score detections by the official rules of the annotations' data set."""
    wanted = read_triplets(truth)
    if detections.is_dir():
        task = InteractionDetector.load(detections, chosen_device(device))
        with blaming(truth):
            data = with_features(scenes_of(wanted), features) if features else scenes_of(wanted)
            found = triplets_of(data, task.predict(data))
    else:
        found = read_triplets(detections)
    with blaming(detections):
        scores = {key: value and 100 * value for key, value in evaluate(wanted, found).items()}
    rules = "V-COCO role" if wanted.classes is None else "HICO-DET"
    report(
        as_json,
        {"map": next(iter(scores.values())), **scores, "detections": len(found.image)},
        f"{rules} mAP of {len(found.image)} detections in {len(wanted.images)} images",
        *(f"  {key.replace('_', ' '):12}{v:5.2f}" for key, v in scores.items() if v is not None),
    )


@app.command()
def detect(
    run: Annotated[Path, typer.Argument(help="A folder made by `hoi train --out`.")],
    files: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("hoi-detections"),
    detector: Detector = None,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="Least score to show.")] = 0.4,
    box_threshold: Annotated[
        float, typer.Option(min=0, max=1, help="Least score of a box.")
    ] = photos.DEFAULT_THRESHOLD,
    pictures: Annotated[bool, typer.Option(help="Draw each parse graph.")] = True,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find boxes in photos, parse each scene, and write the interactions and a picture."""
    from hoikernels.tasks.plots.scenes import draw_parse_graph

    task = InteractionDetector.load(run, chosen_device(device))
    appearance = any(task.feature_widths)
    if appearance and not task.box_detector:
        raise ValueError(f"{run}: was trained on your own features, which photos do not give")
    paths = photos_in(files)
    drawings = {out / f"{path.name}.parse.png": path for path in paths}
    if len(drawings) < len(paths):
        raise ValueError("two photos have the same name; give them in separate calls")
    name = detector or task.box_detector or photos.DEFAULT_DETECTOR
    finder = photos.BoxDetector(task.categories, name, box_threshold, task.device)
    out.mkdir(parents=True, exist_ok=True)
    data, parsed, results = SceneSet([], task.categories, task.actions), [], []
    for drawing, path in tqdm(drawings.items(), "photos", disable=len(paths) == 1):
        photo = open_photo(path)
        scene = finder.scene(photo, path.name, appearance)
        parsed += task.predict(replace(data, scenes=[scene]))
        data.scenes.append(replace(scene, features=None))
        results.append(described(scene, parsed[-1], data, threshold))
        if pictures:
            draw_parse_graph(scene, parsed[-1], data, drawing, photo, threshold)
            results[-1]["picture"] = str(drawing)
    listing = out / "detections.json"
    write_triplets(listing, triplets_of(data, parsed))
    lines = [line for result in results for line in _lines(result)]
    report(as_json, {"photos": results, "detections": str(listing)}, *lines, f"Written to {out}")


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['image']}: {len(result['boxes'])} boxes"
    for found in result["interactions"]:
        thing = f"{result['boxes'][found['object']]['category']} {found['object']}"
        yield f"  {found['score']:.2f}  person {found['person']}: {found['action']} {thing}"
