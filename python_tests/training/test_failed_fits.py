"""A `fit` that fails leaves the object as it was."""

import pytest
from torch.testing import assert_close

from hoikernels import tasks
from hoikernels.data import synthetic_scenes, synthetic_videos


@pytest.mark.parametrize(
    ("kind", "settings", "synthetic"),
    [
        (tasks.InteractionDetector, tasks.InteractionSettings, synthetic_scenes),
        (tasks.VideoRecognizer, tasks.VideoSettings, synthetic_videos),
    ],
)
def test_a_refused_checkpoint_changes_nothing(kind, settings, synthetic, tmp_path):
    task, data, checkpoint = kind(settings(epochs=1)), synthetic(2), tmp_path / "checkpoint"
    checkpoint.write_text("something else")
    with pytest.raises(FileExistsError):
        task.fit(data, checkpoint=checkpoint)
    with pytest.raises(RuntimeError, match="call fit or load first"):
        task.save(tmp_path / "run")

    before = task.fit(data).predict(data)
    with pytest.raises(FileExistsError):
        task.fit(synthetic(1, seed=1), checkpoint=checkpoint)
    task.save(tmp_path / "run")
    assert_close(kind.load(tmp_path / "run").predict(data), before, rtol=0, atol=0)
