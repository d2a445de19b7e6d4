"""Pictures of skeleton clips."""

from dataclasses import replace

import torch

from hoikernels.data import ClipSet, Skeleton, synthetic_clips
from hoikernels.tasks import ActionRecognizer, ActionSettings
from hoikernels.tasks.plots import clips as plots


def test_flat_clips_of_any_skeleton_are_drawn_and_the_most_warped_pair_aligned(
    tmp_path, monkeypatch
):
    source = synthetic_clips(1, 1).clips[:3]
    wave = source[0].joints
    late = wave[(torch.linspace(0, 1, len(wave)) ** 3 * (len(wave) - 1)).long()]
    arrays = [joints[..., :2] for joints in (wave, wave + 1, late, source[1].joints)]
    skeleton = Skeleton.of([(1, 5), (5, 6), (6, 1), (8, 9)], joints=13)
    data = ClipSet.of(arrays, ["wave", "wave", "wave", "$punch$"], skeleton)
    recognizer = ActionRecognizer(ActionSettings(frames=8, epochs=2)).fit(data)
    paths = plots.draw_results(recognizer, data, recognizer.explain(data), tmp_path)
    assert [path.read_bytes()[1:4] for path in paths] == [b"PNG"] * 3

    pairs = []
    monkeypatch.setattr(
        plots, "draw_alignment", lambda _, a, b, path: pairs.append({a.name, b.name})
    )
    for test in data, replace(data, clips=data.clips[:1]):
        plots.draw_results(recognizer, test, recognizer.explain(test), tmp_path)
    assert pairs[0] in ({"clip 0", "clip 2"}, {"clip 1", "clip 2"}) and len(pairs) == 2
