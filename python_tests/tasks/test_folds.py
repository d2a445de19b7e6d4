"""Held-out scores for clips that come with no split."""

from dataclasses import replace

import pytest
import torch

from hoikernels.data import Clip, ClipSet, synthetic_clips, write_archive
from hoikernels.tasks import ActionRecognizer
from hoikernels.tasks.actions import clip_folds

QUICK = "--frames", "8", "--epochs", "1"
DATA = synthetic_clips(5, 1)
ANONYMOUS = replace(DATA, clips=[replace(clip, subject=None) for clip in DATA.clips])


def names(data):
    return {clip.name for clip in data.clips}


@pytest.mark.parametrize("data", [DATA, ANONYMOUS], ids=["subjects", "none"])
@pytest.mark.parametrize("count", [None, 2, 5])
def test_each_clip_is_tested_once_and_apart_from_its_neighbours(data, count):
    folds = clip_folds(data, count)
    assert len(folds) == (count or 5)
    assert sorted(name for _, test in folds for name in names(test)) == sorted(names(data))
    for train, test in folds:
        assert names(train) == names(data) - names(test)
        assert len({clip.label for clip in test.clips}) == 6
        people = [{name.split()[1] for name in names(part)} for part in (train, test)]
        assert not people[0] & people[1]


def test_copies_and_overlapping_windows_stay_in_one_fold():
    rest = DATA.clips[0].joints[:1] + 1  # in common, and no reason to keep clips together
    clips = [
        Clip(f"{clip.name}/{k}", torch.cat([rest, clip.joints[part]]), clip.label)
        for k, part in enumerate([slice(0, 12), slice(20, 30), slice(8, 24), slice(0, 12)])
        for clip in DATA.clips
    ]
    folds = clip_folds(ClipSet(DATA.skeleton, clips), 5)
    for fold in folds:
        train, test = ({name.split("/")[0] for name in names(part)} for part in fold)
        assert len(test) == 6 and not train & test


def test_small_classes_fill_every_fold_and_a_lone_clip_is_not_scored():
    data = replace(ANONYMOUS, clips=[*ANONYMOUS.clips[:12], replace(DATA.clips[12], label="lone")])
    assert [len(test.clips) for _, test in clip_folds(data, 4)] == [3] * 4
    with pytest.raises(ValueError, match="no class has clips that share no frames"):
        clip_folds(replace(data, clips=data.clips[:6]))


def test_train_holds_clips_out_and_stores_a_run_of_all(run, tmp_path, monkeypatch):
    sizes, fit = [], ActionRecognizer.fit
    monkeypatch.setattr(
        ActionRecognizer, "fit", lambda s, d, *rest: sizes.append(len(d.clips)) or fit(s, d, *rest)
    )
    write_archive(tmp_path / "a.npz", ANONYMOUS)
    result = run("actions", "train", "a.npz", "--out=run", *QUICK, "--json")
    assert (sizes, result["train_clips"], result["test_clips"]) == ([24, 30], 30, 6)
    assert result["accuracy"] > 80 and "No subject was held out" in run.notes
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "run"]

    write_archive(tmp_path / "b.npz", replace(DATA, clips=DATA.clips[:6]))
    assert run("actions", "train", "b.npz", *QUICK, "--json")["accuracy"] is None
    assert "there is no score" in run.notes


def test_folds_do_not_reward_remembering_copies(run, tmp_path):
    labels = torch.randperm(30).remainder(3).tolist()  # nothing can be learned
    clips = [
        Clip(f"{clip.name}/{copy}", clip.joints, str(label))
        for copy in range(2)
        for clip, label in zip(DATA.clips, labels, strict=True)
    ]
    write_archive(tmp_path / "a.npz", ClipSet(DATA.skeleton, clips))
    result = run("actions", "train", "a.npz", "--folds=2", *QUICK, "--json")
    assert (len(result["folds"]), result["test_clips"]) == (2, 60) and result["accuracy"] < 60
