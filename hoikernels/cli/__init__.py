"""The `hoikernels` command."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import torch
import typer

import hoikernels as hk
from hoikernels import _native
from hoikernels.cli import hoi, video
from hoikernels.cli.actions.commands import app as actions_app
from hoikernels.cli.check import check
from hoikernels.cli.common import Device, Json, Seed, chosen_device, group, report
from hoikernels.ops.library import kernels

app = group("Fused kernels for PyTorch, and two networks built on them.")
app.add_typer(actions_app, name="actions")
app.add_typer(hoi.app, name="hoi")
app.add_typer(video.app, name="video")
app.command()(check)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hoikernels {hk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def info(device: Device = "auto", as_json: Json = False) -> None:
    """Show what the kernels were built for and run on, and try one on the device."""
    chosen = chosen_device(device)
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
    report(as_json, facts, *(f"{labels[k]:28}{v or 'none'}" for k, v in shown.items()))


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the pictures.")] = Path("hoikernels-demo"),
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train and score both networks on synthetic data, and draw what they found."""
    from hoikernels.cli import demonstrations as demos  # matplotlib is slow to load

    chosen = chosen_device(device)
    out.mkdir(parents=True, exist_ok=True)
    parts = demos.interaction_demo, demos.video_demo, demos.action_demo
    scenes, videos, clips = (part(out, chosen, seed) for part in parts)
    report(
        as_json,
        {"device": str(chosen), "hoi": scenes, "video": videos, "actions": clips},
        f"GPNN, on {scenes['train_images']} synthetic scenes ({chosen})",
        f"  trained in {scenes['seconds']:.1f} s; pair mAP {scenes['map']:.1f} on new scenes",
        *(f"  {line}" for line in scenes["found"]),
        f"  picture: {scenes['picture']}",
        f"GPNN for video, on {videos['train_videos']} synthetic videos ({chosen})",
        f"  fitted and scored in {videos['seconds']:.1f} s; "
        f"activity F1 {videos['activity_f1']:.1f} on new videos",
        f"  with no segment boundaries given, {videos['frame_accuracy']:.1f}% of frames are right",
        f"  picture: {videos['picture']}",
        f"Manifold network, on {clips['train_clips']} synthetic clips ({chosen})",
        f"  fitted and scored in {clips['seconds']:.1f} s; "
        f"accuracy {clips['accuracy']:.1f}% on {clips['test_clips']} clips of new subjects",
        *(f"  picture: {path}" for path in clips["pictures"]),
    )


def main() -> None:
    gc.freeze()  # or else the collector spends half a second on torch's modules, which never die
    try:
        app(prog_name="hoikernels")
    except (ValueError, OSError, torch.OutOfMemoryError) as error:
        sys.exit(f"error: {error}")
