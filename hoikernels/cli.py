"""The `hoikernels` command."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

import hoikernels as hk
from hoikernels import _native
from hoikernels.data import ClipSet, read_clips, read_vcoco
from hoikernels.data.files import blaming
from hoikernels.ops.library import kernels
from hoikernels.tasks import ActionRecognizer, InteractionDetector, InteractionSettings
from hoikernels.tasks.runs import check_free


def _group(description: str) -> typer.Typer:
    return typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


app = _group("Fused kernels for PyTorch, and two networks built on them.")
app.add_typer(actions := _group("Recognise actions in skeleton clips."), name="actions")
app.add_typer(hoi := _group("Find human-object interactions among boxes."), name="hoi")

Device = Annotated[
    str, typer.Option(help="cpu, cuda, cuda:N, or auto for a GPU if one can be used.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Seed of everything drawn at random.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; figures are per cent.")]
Out = Annotated[Path | None, typer.Option(help="A new folder to store the run in.")]


def _device(name: str) -> torch.device:
    problem = kernels.cuda_problem()
    if name == "auto":
        if torch.cuda.is_available() and problem:
            print(f"Using the CPU: {problem}", file=sys.stderr)
        return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name.startswith("cuda") and (problem or not gpus):
        raise ValueError(f"--device {name}: {problem or 'this build of torch sees no GPU'}")
    if name not in choices:
        raise ValueError(f"--device: expected one of {', '.join(choices)}, got '{name}'")
    return torch.device(name)


def _report(as_json: bool, result: dict[str, Any], *lines: object) -> None:
    print(json.dumps(result) if as_json else "\n".join(str(line) for line in lines if line))


def _repairs(*sets: ClipSet) -> tuple[dict[str, Any], list[str]]:
    filled = [count for data in sets for count in data.filled_frames.values()]
    left_out = [name for data in sets for name in data.left_out]
    lines = [f"Filled {sum(filled)} missing frames in {len(filled)} clips."] if filled else []
    if left_out:
        lines.append(f"Left out, with no usable frame: {', '.join(left_out)}")
    return {"filled_frames": sum(filled), "filled_clips": len(filled), "left_out": left_out}, lines


@app.command()
def info(device: Device = "auto", as_json: Json = False) -> None:
    """Show what the kernels were built for and run on, and try one on the device."""
    chosen = _device(device)
    hk.se3_exp(torch.zeros(6, device=chosen)).cpu()
    facts = {
        "hoikernels": hk.__version__,
        "torch": torch.__version__,
        "compiler": _native.COMPILER,
        "instruction_set": kernels.instruction_set(),
        "supported_instruction_sets": kernels.supported_instruction_sets().split(),
        "threads": torch.get_num_threads(),
        "cuda": _native.CUDA_VERSION or None,
        "cuda_architectures": _native.CUDA_ARCHITECTURES.split(),
        "cuda_problem": kernels.cuda_problem() or None,
        "device": torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "cpu",
    }
    shown = {k: " ".join(v) if isinstance(v, list) else v for k, v in facts.items()}
    labels = {key: key.replace("_", " ").replace("cuda", "CUDA") for key in facts}
    _report(as_json, facts, *(f"{labels[k]:28}{v or 'none'}" for k, v in shown.items()))


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the pictures.")] = Path("hoikernels-demo"),
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train and score both networks on synthetic data, and draw what they found."""
    from hoikernels.tasks.demo import action_demo, interaction_demo  # matplotlib is slow to load

    chosen = _device(device)
    out.mkdir(parents=True, exist_ok=True)
    scenes, clips = interaction_demo(out, chosen, seed), action_demo(out, chosen, seed)
    _report(
        as_json,
        {"device": str(chosen), "hoi": scenes, "actions": clips},
        f"GPNN, on {scenes['train_images']} synthetic scenes ({chosen})",
        f"  trained in {scenes['seconds']:.1f} s; pair mAP {scenes['map']:.1f} on new scenes",
        *(f"  {line}" for line in scenes["found"]),
        f"  picture: {scenes['picture']}",
        f"Manifold network, on {clips['train_clips']} synthetic clips ({chosen})",
        f"  fitted and scored in {clips['seconds']:.1f} s; "
        f"accuracy {clips['accuracy']:.1f}% on {clips['test_clips']} clips of new subjects",
        f"  picture: {clips['picture']}",
    )


@actions.command("train")
def train_actions(
    data: Annotated[
        Path, typer.Argument(help="A folder of MSR Action3D files, or a clip archive.")
    ],
    train_subjects: Annotated[
        str | None, typer.Option(help="Such as 1,3,5,7,9; the others are scored. Default: all.")
    ] = None,
    out: Out = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit the manifold network on some subjects, and score the others."""
    start, chosen = time.perf_counter(), _device(device)
    if out:
        check_free(out)
    torch.manual_seed(seed)
    clips = read_clips(data)
    train, test = clips, ClipSet(clips.skeleton)
    if train_subjects is not None:
        train, test = clips.split(train_subjects.replace(",", " ").split())
    recognizer = ActionRecognizer(device=chosen).fit(train)
    if out:
        recognizer.save(out)
    accuracy = 100 * recognizer.score(test, progress=True) if test.clips else None
    seconds, (repairs, repair_lines) = time.perf_counter() - start, _repairs(clips)
    sizes = {"train_clips": len(train.clips), "test_clips": len(test.clips)}
    _report(
        as_json,
        {"accuracy": accuracy, **sizes, **repairs, "seconds": seconds, "run": out and str(out)},
        *repair_lines,
        f"Trained on {len(train.clips)} clips ({chosen}, {seconds:.1f} s in all).",
        None if accuracy is None else f"Accuracy on {len(test.clips)} other clips: {accuracy:.1f}%",
        out and f"Stored in {out}",
    )


@actions.command("predict")
def predict_actions(
    run: Annotated[Path, typer.Argument(help="A folder made by `actions train --out`.")],
    files: Annotated[list[Path], typer.Argument(help="Clip files, archives or folders.")],
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label clips with a stored run."""
    recognizer = ActionRecognizer.load(run, _device(device))
    sets, together = [read_clips(path) for path in files], ClipSet(recognizer.training.skeleton)
    for path, data in zip(files, sets, strict=True):
        with blaming(path):
            recognizer.check_skeleton(data)
        together.clips += data.clips
    labels = zip(together.clips, recognizer.predict(together, progress=True), strict=True)
    found = [{"clip": clip.name, "label": label} for clip, label in labels]
    repairs, repair_lines = _repairs(*sets)
    lines = [f"{entry['clip']}\t{entry['label']}" for entry in found]
    _report(as_json, {"predictions": found, **repairs}, *repair_lines, *lines)


@hoi.command("train")
def train_hoi(
    train: Annotated[Path, typer.Argument(help="V-COCO annotations to train on (JSON).")],
    test: Annotated[Path | None, typer.Option(help="V-COCO annotations to score.")] = None,
    out: Out = None,
    epochs: Annotated[int, typer.Option(min=1)] = InteractionSettings.epochs,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train GPNN on boxes and their categories, and score it by pair mAP."""
    start, chosen = time.perf_counter(), _device(device)
    if out:
        check_free(out)
    scenes, held_out = read_vcoco(train), read_vcoco(test) if test else None
    if held_out:
        with blaming(test):
            held_out.check_names(scenes.categories, scenes.actions)
    detector = InteractionDetector(InteractionSettings(epochs=epochs, seed=seed), chosen)
    with blaming(train):
        detector.fit(scenes, progress=True)
    if out:
        detector.save(out)
    with blaming(test):
        score = 100 * detector.score(held_out) if held_out else None
    seconds = time.perf_counter() - start
    sizes = {
        "train_images": len(scenes.scenes),
        "test_images": len(held_out.scenes) if held_out else 0,
    }
    _report(
        as_json,
        {"map": score, **sizes, "seconds": seconds, "run": out and str(out)},
        f"Trained on {sizes['train_images']} images ({chosen}, {seconds:.1f} s in all).",
        held_out and f"Pair mAP on the true boxes of {sizes['test_images']} images: {score:.1f}",
        out and f"Stored in {out}",
    )


def main() -> None:
    try:
        app(prog_name="hoikernels")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
