"""Scores video segmentation and its baselines, leaving one subject out.

python bench/video_accuracy.py TRACKS.npz [SEED ...]
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

from hoikernels.data import Tracks, Video, read_videos
from hoikernels.data.videos.video import present
from hoikernels.metrics.segments import segmentation_scores
from hoikernels.nn.gpnn.windows import window_boxes, window_features
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.decoding import viterbi_labels
from hoikernels.tasks.video_scores import labels_of, subjects_of


def true_frames(video):
    return np.repeat(video.activities, video.tracks.lengths).tolist()


def found_frames(timeline, frames, label):
    labels = np.full(frames, "", object)
    for segment in timeline:
        labels[segment.start : segment.end] = label(segment)
    return labels.tolist()


def by_gpnn(recognizer, video, lengths):
    cut = replace(video, content=Tracks(video.tracks.boxes, lengths))
    return np.repeat([row[0] for row in labels_of(recognizer, [cut])[0].now], lengths).tolist()


def by_clock(train, test):
    """The commonest activity for the first object's type, in each fiftieth of a video."""

    def keys(video):
        frames = len(video.tracks.boxes)
        return [(video.types[0], 50 * frame // frames) for frame in range(frames)]

    counts = defaultdict(Counter)
    for video in train:
        for key, label in zip(keys(video), true_frames(video), strict=True):
            counts[key][label] += 1
    return [[max(counts[k], key=counts[k].get, default="") for k in keys(v)] for v in test]


def by_trees(recognizer, train, test):
    """Gradient boosting on the segmenter's features of five windows and the type, then Viterbi."""
    segmenter, stride = recognizer.segmenter, recognizer.segmenter.stride

    def features(video):
        person, objects = window_features(
            window_boxes(segmenter.scaled(video.tracks.boxes), stride)[:, None]
        )
        own = torch.cat([person[:, 0], objects[:, 0, 0]], 1).numpy()
        around = (np.arange(len(own))[:, None] + [-4, -2, 0, 2, 4]).clip(0, len(own) - 1)
        kind = [video.types[0] == name for name in recognizer.names.object_types]
        return np.hstack([own[around].reshape(len(own), -1), np.tile(kind, (len(own), 1))])

    labels = [
        true_frames(v)[min(t + stride // 2, len(v.tracks.boxes) - 1)]
        for v in train
        for t in range(0, len(v.tracks.boxes), stride)
    ]
    trees = HistGradientBoostingClassifier(
        max_bins=32, max_features=0.2, l2_regularization=1, random_state=0
    )
    trees.fit(np.vstack([*map(features, train)]), labels)
    found = (viterbi_labels(np.log(trees.predict_proba(features(v))), 2) for v in test)
    return [
        trees.classes_[one].repeat(stride)[: len(v.tracks.boxes)].tolist()
        for one, v in zip(found, test, strict=True)
    ]


def joined(videos):
    """One video after another, each with objects of its own."""
    types = [kind for video in videos for kind in video.types]
    parts, first = [], 1
    for video in videos:
        boxes = torch.zeros(len(video.tracks.boxes), 1 + len(types), 4)
        boxes[:, [0, *range(first, first + video.nodes - 1)]] = video.tracks.boxes
        parts.append(boxes)
        first += video.nodes - 1
    return Video("joined", Tracks(torch.cat(parts)), types)


def outcomes(train, test, seed, with_baselines):
    """For each method, its name, and the true and the found labels of each video's frames."""
    recognizer = VideoRecognizer(VideoSettings(seed=seed)).fit(train)
    truth = [*map(true_frames, test)]

    def found(videos, delay=None, label=lambda segment: segment.activity):
        timelines = recognizer.segment(videos, delay)
        return [
            found_frames(t, len(v.tracks.boxes), label)
            for t, v in zip(timelines, videos, strict=True)
        ]

    delays = recognizer.segmenter.delays
    yield "whole videos", truth, found(test)
    for ahead, delay in enumerate(delays):
        yield f"streaming, {ahead} windows ahead", truth, found(test, delay)
    uses = [np.repeat([row[0] for row in v.affordances], v.tracks.lengths) for v in test]
    uses = [
        np.where(present(v.tracks.boxes[:, 1]), one, "").tolist()
        for v, one in zip(test, uses, strict=True)
    ]
    for mode, delay in ("whole", None), ("streaming", delays[-1]):
        yield f"affordances, {mode}", uses, found(test, delay, lambda s: s.affordances.get("1", ""))
    late = [replace(v, content=Tracks(v.tracks.boxes[len(v.tracks.boxes) // 3 :])) for v in test]
    order = np.random.default_rng(0).permutation(len(test))
    long, all_frames = joined([test[k] for k in order]), [one for k in order for one in truth[k]]
    for mode, delay in ("whole", None), ("streaming", delays[-1]):
        yield (
            f"first third cut, {mode}",
            [one[len(one) // 3 :] for one in truth],
            found(late, delay),
        )
        yield f"joined, {mode}", [all_frames], found([long], delay)
    yield "GPNN, true boundaries", truth, [by_gpnn(recognizer, v, v.tracks.lengths) for v in test]
    size = int(torch.cat([video.tracks.lengths for video in train]).median())
    even = [torch.tensor([*map(len, video.tracks.boxes.split(size))]) for video in test]
    yield (
        "GPNN, fixed windows",
        truth,
        [by_gpnn(recognizer, *pair) for pair in zip(test, even, strict=True)],
    )
    if with_baselines:
        commonest = Counter(one for v in train for one in true_frames(v)).most_common(1)[0][0]
        yield "commonest activity", truth, [[commonest] * len(one) for one in truth]
        yield "time and type alone", truth, by_clock(train, test)
        yield "gradient boosting", truth, by_trees(recognizer, train, test)


def main(path, *seeds):
    videos = read_videos(path)
    for run, seed in enumerate(map(int, seeds or [0])):
        pooled = defaultdict(lambda: ([], []))
        for subject in subjects_of(videos):
            train, test = (
                [v for v in videos if (v.subject == subject) == held] for held in (False, True)
            )
            for name, truth, found in outcomes(train, test, seed, with_baselines=not run):
                own = [f"{name}, subject {subject}"] if name == "whole videos" else []
                for key in name, *own:
                    pooled[key][0].extend(truth)
                    pooled[key][1].extend(found)
        print(f"Seed {seed}: frame accuracy, and segmental F1 at 10%, 25% and 50%")
        for name, pair in pooled.items():
            print(
                f"  {name:32}",
                *(f"{100 * x:5.1f}" for x in segmentation_scores(*pair).values()),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
