"""What the `actions` commands score, refuse and remark on."""

import tarfile
from dataclasses import replace

import pytest

from hoikernels.cli.actions.reading import splits
from hoikernels.data import ClipSet, read_clips, synthetic_clips, write_archive
from hoikernels.tasks import ActionRecognizer, ActionSettings
from hoikernels.tasks.actions.record import TrainingRecord
from hoikernels.training.checkpoints import Checkpoint

QUICK = "--frames", "8", "--epochs", "1"
DATA = synthetic_clips(3, 1)
CLASSES = ["bow", "clap", "kick", "march", "punch", "wave"]


def of_subject(subject):
    return DATA.split([subject])[0]


def changed(data, change):
    return replace(data, clips=[replace(clip, **change(clip)) for clip in data.clips])


def written(path, data):
    write_archive(path, data)
    return path


def write_folders(root, **parts):
    for part, data in parts.items():
        for clip in data.clips:
            alone = ClipSet(data.skeleton, [replace(clip, label=None)])
            write_archive(root / part / clip.label / f"{clip.subject}.npz", alone)
    return root


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    ActionRecognizer(ActionSettings(frames=8, epochs=1)).fit(of_subject(1)).save(folder)
    return folder


def test_folders_are_trained_on_tested_and_validated(run, tmp_path):
    swapped = {"bow": "wave", "wave": "bow"}
    wrong = changed(of_subject(3), lambda clip: {"label": swapped.get(clip.label, clip.label)})
    data = write_folders(tmp_path / "data", Train=of_subject(1), test=of_subject(2), VAL=wrong)
    trained = run("actions", "train", data, "--out", "run", *QUICK, "--json")
    assert (trained["classes"], trained["train_clips"]) == (CLASSES, 6)
    for result in trained, run("actions", "evaluate", "run", data, "--json"):
        assert (result["accuracy"], result["test_clips"]) == (100, 6)
        assert result["validation_accuracy"] == pytest.approx(100 * 4 / 6)
    assert f"Classes (6): {', '.join(CLASSES)}\n" in run("actions", "train", data, *QUICK)


@pytest.mark.parametrize("command", ["train", "ablation"])
def test_test_clips_that_overlap_or_are_turned_are_refused_before_training(
    run, tmp_path, monkeypatch, command
):
    monkeypatch.setattr(ActionRecognizer, "fit", None)
    copied = write_folders(tmp_path / "a", train=of_subject(1), test=DATA.split([1, 2])[0])
    assert "overlap the training clips in 6 clips" in run("actions", command, copied)
    copy = replace(DATA.clips[0], name="copy", subject="2")
    archive = written(tmp_path / "a.npz", replace(DATA, clips=[*DATA.clips, copy]))
    assert "copy has the same coordinates" in run("actions", command, archive, "--train-subjects=1")
    turned = write_folders(tmp_path / "b", train=of_subject(1), test=of_subject(2).turned("-y"))
    assert "point another way" in run("actions", command, turned)


def test_repeats_in_a_standard_split_are_scored_apart(run, tmp_path):
    copy = replace(DATA.clips[0], name="copy", label="bow")
    official = {"official": frozenset(clip.name for clip in of_subject(1).clips)}
    data = ClipSet(DATA.skeleton, [*DATA.clips[:12], copy], splits=official)
    archive = written(tmp_path / "a.npz", data)
    result = run("actions", "train", archive, "--split=official", *QUICK, "--json")
    assert (result["accuracy"], result["test_clips"], result["trained_on"]) == (100, 6, ["copy"])
    assert result["accuracy_with_repeats"] == pytest.approx(100 * 6 / 7)


def test_a_kill_while_scoring_is_resumed_and_evaluate_agrees(run, tmp_path, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    archive = written(tmp_path / "a.npz", DATA)
    command = "actions", "train", archive, "--train-subjects=1", "--out=run", *QUICK, "--json"
    with monkeypatch.context() as patch:
        patch.setattr(ActionRecognizer, "explain", killed)
        run(*command)
    monkeypatch.delattr(Checkpoint, "save")  # no epoch is trained again
    trained, again = run(*command), run("actions", "evaluate", "run", archive, "--json")
    assert (again["accuracy"], again["test_clips"]) == (trained["accuracy"], 12)
    assert len(again["trained_on"]) == 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "run"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (of_subject(1), "was trained on all of them"),
        (changed(of_subject(2), lambda _: {"label": None}), "has no label"),
        (changed(of_subject(2), lambda _: {"label": "a01"}), "none of the labels to score"),
    ],
)
def test_evaluate_gives_no_meaningless_score(run, stored, tmp_path, data, message):
    assert message in run("actions", "evaluate", stored, written(tmp_path / "a.npz", data))


def test_the_up_axis_is_asked_for_and_then_gives_the_same_answers(run, stored, tmp_path):
    command, clips = ("actions", "predict", stored), DATA.split([1])[1]
    right = written(tmp_path / "right.npz", clips)
    down = written(tmp_path / "down.npz", clips.turned("-y"))
    flipped = written(tmp_path / "flipped.npz", clips.turned("-y", reflect=True))
    assert "down.npz: the bodies point another way" in run(*command, right, right, down)
    assert "up is -y" in run("actions", "evaluate", stored, down)
    assert "--reflect" in run(*command, flipped) and "--reflect" in run(
        *command, flipped, "--up=-y"
    )
    expected = run(*command, right)
    assert run(*command, down, "--up", "-y") == expected
    assert run(*command, flipped, "--up", "-y", "--reflect") == expected
    assert len(run(*command, down, "--any-orientation").splitlines()) == 12


@pytest.mark.parametrize("command", ["predict", "cluster"])
def test_rows_are_escaped_and_remarks_go_to_standard_error(run, tmp_path, monkeypatch, command):
    odd = changed(of_subject(1), lambda clip: {"label": f"{clip.label}\tit\nup\\"})
    ActionRecognizer(ActionSettings(frames=8, epochs=1)).fit(odd).save(tmp_path / "run")
    clips = changed(of_subject(2), lambda c: {"name": f"a\t{c.name}", "partner": c.joints + 1})
    clips.clips[0].partner[3] = 0
    written(tmp_path / "new/a.npz", clips)
    (tmp_path / "new/a.mp4").touch()
    remarks = []
    monkeypatch.setattr("hoikernels.cli.actions.notes.note", remarks.append)
    words = ("run", "new") if command == "predict" else ("new", "--run=run")
    rows = [line.split("\t") for line in run("actions", command, *words).splitlines()]
    assert [len(cells) for cells in rows] == [4 if command == "predict" else 2] * 6
    assert rows[0][0] == r"a\twave 2.0"
    assert command == "cluster" or rows[0][1] == r"wave\tit\nup\\"
    assert [remark.split()[0] for remark in remarks] == ["Filled", "Skipped", "Ignored"]
    assert remarks[1].endswith("new/a.mp4") and "in 6 clips" in remarks[2]


@pytest.mark.parametrize(
    ("subjects", "clips"),
    [("Anna Smith", 6), ("Anna Smith, Anna", 12), ("Lee, Ben", 6), ('"Lee, Ben",Anna', 12)],
)
def test_subjects_may_have_spaces_and_commas(subjects, clips):
    names = {"1": "Anna Smith", "2": "Anna", "3": "Lee, Ben"}
    data = changed(DATA, lambda clip: {"subject": names[clip.subject]})
    assert len(splits(data, subjects, None)[subjects].train.clips) == clips
    assert len(splits(DATA, "1 03", None)["1 03"].train.clips) == 12


def test_real_people_who_lie_or_bend_are_taken_and_turned_sets_are_not(real_data, tmp_path):
    with tarfile.open(real_data / "skeletons/hdm05_11.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path, split in (tmp_path, "standard"), (real_data / "skeletons/utkinect.npz", "1"):
        train, test = read_clips(path).standard_split(split)
        orientation = TrainingRecord.of(train).orientation
        assert orientation.check(test) == []
        for up, reflect in ("-y", False), ("z", False), ("x", True), ("y", True):
            with pytest.raises(ValueError, match="in training"):
                orientation.check(test.turned(up, reflect))
