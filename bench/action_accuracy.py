"""The figures of docs/results/actions.md that `hoikernels actions train` does not print.

python bench/action_accuracy.py parts DATA SEED...    the parts of the classifier, on each split
python bench/action_accuracy.py lost ARCHIVE SEED...  the same, with 8% of the joints lost
python bench/action_accuracy.py rare DATA SEED...     classes with one clip, and classes with none
"""

import random
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from hoikernels.data import read_clips
from hoikernels.models.manifold.scores import class_scores, link_votes
from hoikernels.tasks import ActionRecognizer, ActionSettings


@torch.no_grad()
def scores_by_part(recognizer, test):
    """[clips, classes] from each part. The network trains alike with and without the ridge."""
    model, clips = recognizer.model, recognizer.packed(test)
    matches = model.gallery.matches(clips, model.neighbours)
    ridge = model.landmarks(clips, model.gallery.classes)
    return {
        "default": class_scores(matches, ridge, model.votes, model.gallery).probabilities,
        "landmarks=0": class_scores(matches, None, model.votes, model.gallery).probabilities,
        "heads": matches.class_logits,
        "link vote": link_votes(matches, model.votes, model.classes),
        "nearest, encoded": -matches.class_costs,
        "ridge": ridge[0],
        "nearest, fixed features": -ridge[1],
    }


def are_right(recognizer, scores, test):
    found = [recognizer.labels[best] for best in scores.argmax(1)]
    return np.array(found) == [clip.label for clip in test.clips]


def parts(path, seed):
    data = read_clips(path)
    for train, test in map(data.standard_split, data.splits):
        recognizer = ActionRecognizer(ActionSettings(seed=seed)).fit(train)
        repeats = recognizer.record.copies(test)
        is_new = [clip.name not in repeats for clip in test.clips]
        for part, scores in scores_by_part(recognizer, test).items():
            right = are_right(recognizer, scores, test)
            yield from [(part, right[is_new].mean()), (f"{part}, with repeats", right.mean())]


def lost(path, seed):
    arrays = dict(np.load(path))
    arrays["joints"][np.random.default_rng(seed).random(arrays["joints"].shape[:2]) < 0.08] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/lost.npz", **arrays)
        yield from parts(f"{folder}/lost.npz", seed)


def rare(path, seed):
    """Of the odd subjects' clips, a fifth of the classes keep none and another fifth one."""
    train, test = read_clips(path).split([1, 3, 5, 7, 9])
    chance, labels = random.Random(seed), sorted({clip.label for clip in train.clips})
    chance.shuffle(labels)
    fifth = len(labels) // 5
    absent, single, full = labels[:fifth], labels[fifth : 2 * fifth], labels[2 * fifth :]
    kept = {chance.choice([c.name for c in train.clips if c.label == one]) for one in single}
    train = train.where(lambda clip: clip.label in full or clip.name in kept)
    recognizer = ActionRecognizer(ActionSettings(seed=seed)).fit(train)
    truth = [clip.label for clip in test.clips]
    kinds = {"no": absent, "one": single, "many": full}
    kinds = {name: np.isin(truth, members) for name, members in kinds.items()}

    joints = ActionRecognizer(ActionSettings(frames=32).ablation()["joints"]).fit(train)
    by_part = scores_by_part(recognizer, test) | {"nearest, joints": joints.probabilities(test)}
    for part, scores in by_part.items():
        right = are_right(recognizer, scores, test)
        yield from (
            (f"{part}: {name} clips", right[kinds[name]].mean()) for name in ("one", "many")
        )

    familiarity = recognizer.assess(test).familiarity.numpy()
    for least in 0.5, 0.8:
        for name, chosen in kinds.items():
            yield f"unknown below {least}: {name} clips", (familiarity[chosen] < least).mean()
    compared = ~kinds["one"]
    yield "area under the ROC curve", roc_auc_score(kinds["many"][compared], familiarity[compared])
    still = replace(test, clips=[frozen(clip) for clip in test.clips])
    yield "unknown: frozen", recognizer.predict(still).count("unknown") / len(truth)


def frozen(clip):
    """Its middle frame, held for a second with a tracker's jitter of about 5 mm."""
    pose = clip.joints[len(clip.joints) // 2]
    return replace(clip, joints=pose + 0.01 * pose[:, 1].std() * torch.randn(30, *pose.shape))


if __name__ == "__main__":
    name, path, *seeds = sys.argv[1:]
    torch.manual_seed(0)
    measure = {"parts": parts, "lost": lost, "rare": rare}[name]
    rows = [row for seed in seeds for row in measure(path, int(seed))]
    means = pd.DataFrame(rows, columns=["figure", "per cent"]).groupby("figure", sort=False).mean()
    print((100 * means).round(1).to_string())
