"""The three training commands, on the files under HOIKERNELS_DATA, or else on synthetic ones."""

import os
from pathlib import Path

from sample_clips import write_archive
from sample_scenes import write_vcoco
from sample_videos import write_tracks

from hoikernels.data import synthetic_videos

# What a whole training must reach on the real files.
LEAST_SCORES = {
    "hoi": {"map": 88},
    "video": {"activity_f1": 70, "affordance_f1": 75, "next_activity_f1": 50, "frame_accuracy": 70},
    "actions": {"accuracy": 97},
}
TASKS = tuple(LEAST_SCORES)


def real_data_folder():
    folder = os.environ.get("HOIKERNELS_DATA")
    return Path(folder).resolve() if folder else None


def training_command(task, scratch):
    """The words after `hoikernels`. Synthetic files are written to the folder `scratch`."""
    data = real_data_folder()
    if task == "hoi":
        train, test = (
            data / f"hoi/vcoco/instances_vcoco_{part}.json"
            if data
            else write_vcoco(scratch / f"{part}.json", 200, seed)
            for seed, part in enumerate(("trainval", "test"))
        )
        files = [train, "--test", test, "--set=members=1"]  # three would outlast their stage
    elif task == "video" and data:
        files = [data / "hoi/cad120_tracks.npz"]
    elif task == "video":
        files = [write_tracks(scratch / "tracks.npz", synthetic_videos(96, subjects=2))]
    elif data:
        files = [data / "skeletons/utkinect.npz", "--split=1"]
    else:
        files = [write_archive(scratch / "clips.npz", takes=12), "--train-subjects=1"]
    return [task, "train", *map(str, files)]
