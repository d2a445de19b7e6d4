"""Training and scoring on as many clips as NTU has, and on what a CPU can take."""

import resource
import time

import pytest
import torch

from hoikernels.data import Clip, ClipSet
from hoikernels.data.skeletons.skeleton import NTU
from hoikernels.tasks import ActionRecognizer, ActionSettings


def swaying_clips(count, frames, skeleton, classes):
    """Synthetic: each class swings the joints its own way; each clip has its pace and build."""
    rest, swings = torch.randn(skeleton.joints, 3), torch.randn(classes, skeleton.joints, 3) / 8
    clips = []
    for index in range(count):
        phase = torch.linspace(0, 1, frames)[:, None, None] ** (0.7 + 0.7 * torch.rand(()))
        build = rest + torch.randn_like(rest) / 20
        joints = build + swings[index % classes] * (6 * phase).sin()
        clips.append(Clip(str(index), joints, str(index % classes), str(index // classes % 10)))
    return ClipSet(skeleton, clips)


@pytest.mark.parametrize(("device", "count"), [("cpu", 5000), ("cuda", 56_880)])
def test_many_clips(device, count, capsys):
    """NTU's shape. Run it alone, as the peak is that of the whole process."""
    torch.manual_seed(0)
    train, test = swaying_clips(count, 300, NTU, 60).split(range(7))
    start = time.perf_counter()
    accuracy = ActionRecognizer(ActionSettings(epochs=12), device).fit(train).score(test)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with capsys.disabled():
        print(f"\n{count:,} clips, {device}: {seconds:.0f} s, {peak:.2f} GB of RAM, {accuracy:.1%}")
    assert accuracy > 0.9
