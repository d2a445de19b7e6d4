"""`hoikernels hoi`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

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
from hoikernels.cli.hoi_data import read_sets
from hoikernels.cli.training_run import Training, training
from hoikernels.data import SceneSet, Triplets, read_triplets, with_features, write_triplets
from hoikernels.data.io.files import blaming
from hoikernels.data.io.notices import announce
from hoikernels.data.scenes.annotations import as_input_for, scenes_of
from hoikernels.data.scenes.photo_files import open_photo, photos_in
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.tasks import InteractionDetector, InteractionSettings, evaluate_classes
from hoikernels.tasks.hoi import Calibration, ClassPrecisions, photos
from hoikernels.tasks.hoi.detections import described, triplets_of
from hoikernels.tasks.hoi.evaluation import TRIPLET_MAP, metric_name
from hoikernels.tasks.hoi.settings import ABLATIONS

app = group("Find human-object interactions in images.")

Train = Annotated[
    Path, typer.Argument(help="Annotations to train on: V-COCO's or HICO-DET's, in any layout.")
]
_TEST = typer.Option(help="Other images' annotations, to score. anno_bbox.mat holds both sets.")
Coco = Annotated[
    list[Path] | None,
    typer.Option(help="COCO's instances (JSON), for V-COCO's official files; may be repeated."),
]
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


@app.command("train")
@sharing(training, epochs=InteractionSettings.epochs)
def train_hoi(
    job: Training,
    train: Train,
    test: Annotated[Path | None, _TEST] = None,
    coco: Coco = None,
    features: FeatureFolder = None,
    images: Images = None,
    detector: Detector = None,
) -> None:
    """Train GPNN, and score it by pair mAP."""
    settings = job.settings(InteractionSettings())
    paths = [train, test] if test else [train]
    scenes, *held_out = read_sets(paths, coco, features, images, detector, job.device)
    with blaming(train):
        task = InteractionDetector(settings, job.device).fit(scenes, True, job.checkpoint)
    objectless = sum(len(scene.objectless) for scene in scenes.scenes)
    if objectless and not task.finds_objectless:
        note(f"{train}: entries with no object ({objectless}) are not learned with these settings")
    with blaming(test):
        score = 100 * task.score(held_out[0]) if held_out else None
    job.store(task)
    tested = sum(len(data.scenes) for data in held_out)
    boxes, threshold = "given" if features else "true", task.calibration.threshold
    job.report(
        {
            "map": score,
            "train_images": len(scenes.scenes),
            "test_images": tested,
            "threshold": threshold,
        },
        f"{len(scenes.scenes)} images",
        task.calibration != Calibration()
        and f"Some were set aside to calibrate the scores, and chose the threshold {threshold}.",
        held_out and f"Pair mAP on the {boxes} boxes of {tested} images: {score:.1f}",
    )


@app.command("ablation")
@sharing(training, omit="out", epochs=InteractionSettings.epochs)
def ablation(
    job: Training,
    train: Train,
    test: Annotated[Path, _TEST],
    coco: Coco = None,
    features: FeatureFolder = None,
) -> None:
    """Train and score each variant of the paper's Table 4, the MLP and the robust form."""
    settings = job.settings(InteractionSettings())
    scenes, held_out = read_sets([train, test], coco, features, None, None, job.device)
    rows = {}
    for name, variant in ABLATIONS.items():
        task = InteractionDetector(replace(settings, **variant), job.device)
        rows[name] = {"map": 100 * task.fit(scenes, progress=True).score(held_out)}
    report_table(job.as_json, rows)


@app.command("evaluate")
def evaluate_hoi(
    truth: Annotated[Path, typer.Argument(help="V-COCO's or HICO-DET's, in any layout.")],
    detections: Annotated[
        Path, typer.Argument(help="Detections (JSON); or a run, to parse the true boxes with.")
    ],
    coco: Coco = None,
    features: FeatureFolder = None,
    per_class: Annotated[bool, typer.Option("--per-class", help="Add each class's AP.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score detections by the official rules of the annotations' data set."""
    if features and not detections.is_dir():
        raise ValueError("--features needs a run in place of the file of detections")
    wanted = read_triplets(truth, coco, notify=note)
    if detections.is_dir():
        task = InteractionDetector.load(detections, chosen_device(device))
        with blaming(truth):
            data = scenes_of(wanted)
            data = with_features(data, features) if features else data
            data = as_input_for(data, task.categories, task.actions)
            found = triplets_of(data, task.predict(data))
    else:
        found = read_triplets(detections, notify=note)
    with blaming(detections):
        classes = evaluate_classes(wanted, found)
    _note_caveats(wanted, found)
    metric = metric_name(wanted)
    if detections.is_dir() and not features:
        metric += " on the true boxes"
    scores = {key: value and 100 * value for key, value in classes.means.items()}
    first, width = next(iter(scores.values())), max(12, *(len(key) + 2 for key in scores))
    result = {"metric": metric, "map": first, **scores, "detections": len(found.image)}
    table = _class_table(classes) if per_class else []
    report(
        as_json,
        result | ({"classes": table} if per_class else {}),
        f"{metric} of {len(found.image)} detections in {len(wanted.images)} images",
        *(f"  {k.replace('_', ' '):{width}}{v:5.2f}" for k, v in scores.items() if v is not None),
        table and row(*table[0]),
        *(row(*(f"{v:.2f}" if isinstance(v, float) else v for v in r.values())) for r in table),
    )


def _class_table(classes: ClassPrecisions) -> list[dict[str, Any]]:
    """A row for each class that is annotated, with its AP in per cent."""
    return [
        {"class": classes.names[k], "positives": int(classes.positives[k])}
        | {setting: 100 * float(values[k]) for setting, values in classes.precisions.items()}
        for k in classes.positives.nonzero()[0]
    ]


def _note_caveats(truth: Triplets, found: Triplets) -> None:
    if metric_name(truth) == TRIPLET_MAP:
        note(
            "Every entry of these annotations has an object. On V-COCO, such a score is about 20 "
            "points above the official one; for that, give vcoco_test.json and --coco."
        )
    elif truth.classes is None and truth.people is None:
        note("Only V-COCO's official files, with --coco, give figures to compare with papers'.")
    if truth.classes is not None:  # V-COCO does not score the object's category
        known = {*map(plain_name, truth.categories)}
        used = [found.categories[index] for index in sorted({*found.category.tolist()})]
        unknown = [name for name in used if plain_name(name) not in known]
        announce(note, "Detected objects that the annotations lack, and are not scored", unknown)


@app.command()
def detect(
    run: Annotated[Path, typer.Argument(help="A folder made by `hoi train --out`.")],
    files: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("hoi-detections"),
    detector: Detector = None,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Least score to show. Default: the run's own."),
    ] = None,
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
    threshold = task.calibration.threshold if threshold is None else threshold
    appearance = any(task.feature_widths)
    if appearance and not task.box_detector:
        raise ValueError(f"{run}: was trained on your own features, which photos do not give")
    paths = photos_in(files, note)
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
    report(
        as_json,
        {"photos": results, "threshold": threshold, "detections": str(listing)},
        *map(escaped, lines),
    )
    note(f"Written to {out}")


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['image']}: {len(result['boxes'])} boxes"
    for found in result["interactions"] + result["objectless"]:
        yield f"  {found['score']:.2f}  {found['caption']}"
    if "picture" in result:
        yield f"  picture: {result['picture']}"
