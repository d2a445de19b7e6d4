"""The commands, the estimators and the scores, on small and large synthetic input.

The runs are trained for only a few epochs, as their speed hardly depends on what they know.
"""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import numpy as np
import pytest
import torch
from harness import OURS, Contender, Workload, every_contender, measure, result_of
from sample_scenes import write_vcoco
from sample_videos import write_tracks
from test_manifold_scale import swaying_clips

from hoikernels import data, metrics, tasks
from hoikernels.data.skeletons.skeleton import KINECT
from hoikernels.tasks.hoi import Calibration


@cache
def clips(count):
    torch.manual_seed(0)
    return swaying_clips(count, 30, KINECT, 10)


@cache
def recognizer(count):
    return tasks.ActionRecognizer(tasks.ActionSettings(epochs=1)).fit(clips(count))


def recording(frames):
    return torch.cat([clip.joints for clip in clips(1000).clips[: frames // 30]])


scenes, videos = cache(data.synthetic_scenes), cache(data.synthetic_videos)


@cache
def detector():
    return tasks.InteractionDetector(tasks.InteractionSettings(epochs=1)).fit(scenes(500))


def crowd(boxes):
    """One scene, in which every fifth box is a person."""
    corners = torch.rand(boxes, 2, 2).cumsum(1).flatten(1)
    return replace(scenes(1), scenes=[data.Scene("crowd", corners, torch.arange(boxes) % 5)])


@cache
def triplets(images):
    """Annotations with 4 interactions in each image, and 100 detections near those."""
    random, names = np.random.default_rng(0), [*map(str, range(images))]
    image, action = np.arange(images).repeat(4), random.integers(24, size=4 * images)
    boxes = 200 * random.random((2, 4 * images, 2, 2)).cumsum(2).reshape(2, -1, 4)
    lists = names, ["person", "cup"], [*map(str, range(24))]
    truth = data.Triplets(*lists, image, np.ones_like(image), action, *boxes)
    image, boxes = image.repeat(25), random.normal(boxes.repeat(25, 1), 10)
    action, scores = random.integers(24, size=len(image)), random.random(len(image))
    return truth, data.Triplets(*lists, image, np.ones_like(image), action, *boxes, scores)


@cache
def video_recognizer():
    settings = tasks.VideoSettings(epochs=8, batch_size=4)
    return tasks.VideoRecognizer(settings).fit(videos(32))


@cache
def long_video(frames):
    """Of a person and 4 objects, with no boundaries."""
    parts = data.synthetic_videos(100, objects=(4, 4))
    boxes = torch.cat([video.tracks.boxes for video in parts])
    tracks = data.Tracks(boxes[torch.arange(frames) % len(boxes)])
    return data.Video("long", tracks, parts[0].types)


def stream_poses(recognizer, poses):
    segmenter = tasks.ActionSegmenter(recognizer)
    return [segmenter.step(pose) for pose in poses]


def stream_boxes(recognizer, video):
    stream, names = recognizer.stream(), [*zip(video.ids, video.types, strict=True)]
    for person, *boxes in video.tracks.boxes.numpy():
        stream.step(person, [(*name, box) for name, box in zip(names, boxes, strict=True)])


def calls():
    """Each name, and a function that gives the call's function and arguments."""
    for known, count in (100, 1), (1000, 1), (100, 1000), (1000, 1000):
        name = f"ActionRecognizer.predict, {count} clips, trained on {known}"
        yield name, lambda known=known, count=count: (recognizer(known).predict, clips(count))
    for known in 100, 1000:
        yield (
            f"ActionSegmenter.segment, 120 frames, trained on {known}",
            lambda known=known: (
                tasks.ActionSegmenter(recognizer(known)).segment,
                [recording(120)],
            ),
        )
        yield (
            f"ActionSegmenter.step, 120 frames, trained on {known}",
            lambda known=known: (stream_poses, recognizer(known), recording(120)),
        )
    for count in 1, 5000:
        name = f"InteractionDetector.predict, {count} scenes"
        yield name, lambda count=count: (detector().predict, scenes(count))
    yield "InteractionDetector.score, 5000 scenes", lambda: (detector().score, scenes(5000))
    for count in 30, 1000:
        name = f"InteractionDetector.predict, {count} boxes"
        yield name, lambda count=count: (detector().predict, crowd(count))
    for count in 100, 10_000:
        name = f"evaluate_classes, {count} images"
        yield name, lambda count=count: (tasks.evaluate_classes, *triplets(count))
    for frames in 500, 50_000:
        name = f"VideoRecognizer.segment, {frames} frames"
        yield name, lambda frames=frames: (video_recognizer().segment, [long_video(frames)])
    for frames in 500, 5000:
        name = f"VideoStream.step, {frames} frames"
        yield name, lambda frames=frames: (stream_boxes, video_recognizer(), long_video(frames))


def record(benchmark, name, run, **rounds):
    benchmark.pedantic(run, **rounds)
    if not benchmark.disabled:
        result = result_of(Workload(name, "cpu", None, []))
        result.seconds[OURS], result.peak_bytes[OURS] = benchmark.stats.stats.min, 0


@pytest.mark.parametrize(("name", "make"), calls(), ids=[name for name, _ in calls()])
def test_call(benchmark, name, make):
    record(benchmark, name, partial(*make()), rounds=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The runs and the files that the commands name."""
    folder = tmp_path_factory.mktemp("commands")
    for name, run in {"actions": recognizer(100), "hoi": detector()}.items():
        run.save(folder / name)
    video_recognizer().save(folder / "video")
    for count in 1, 100, 1000:
        data.write_archive(folder / f"{count}_clips.npz", clips(count))
    data.write_archive(folder / "600_frames.npz", data.ClipSet.of([recording(600)], None, KINECT))
    for count in 100, 5000:
        write_vcoco(folder / f"{count}_scenes.json", count)
    for count in 4, 200:
        write_tracks(folder / f"{count}_videos.npz", videos(count, subjects=2))
    return folder


COMMANDS = [
    "--version",
    "actions train 100_clips.npz --epochs 1",
    "actions train 1000_clips.npz --epochs 1",
    "actions predict actions 1_clips.npz",
    "actions predict actions 600_frames.npz --segment",
    "actions evaluate actions 1000_clips.npz",
    "hoi train 100_scenes.json --epochs 1",
    "hoi train 5000_scenes.json --epochs 1",
    "hoi evaluate 100_scenes.json hoi",
    "hoi evaluate 5000_scenes.json hoi",
    "video train 4_videos.npz --epochs 1",
    "video train 200_videos.npz --epochs 1",
    "video predict video 4_videos.npz --segment",
    "video predict video 200_videos.npz --segment",
]


@pytest.mark.parametrize("words", COMMANDS)
def test_command(benchmark, words, folder, pytestconfig):
    """From the start of Python to its end."""
    threads = {"OMP_NUM_THREADS": str(pytestconfig.option.threads), "CUDA_VISIBLE_DEVICES": ""}
    options = {"cwd": folder, "env": os.environ | threads, "check": True, "capture_output": True}
    command = [sys.executable, "-m", "hoikernels", *words.split()]
    record(benchmark, f"hoikernels {words}", partial(subprocess.run, command, **options))


def looped_f1(truth, predicted):
    """As evaluation scripts do it: each found segment against all the true ones, in NumPy."""

    def segments(labels):
        runs = [(label, len([*run])) for label, run in groupby(labels)]
        names, lengths = map(np.array, zip(*runs, strict=True))
        return names, lengths.cumsum() - lengths, lengths.cumsum()

    hits = count = 0
    for true, found in zip(truth, predicted, strict=True):
        (names, starts, ends), taken = segments(true), set()
        for name, start, end in zip(*segments(found), strict=True):
            common = np.minimum(end, ends) - np.maximum(start, starts)
            shares = common / (np.maximum(end, ends) - np.minimum(start, starts)) * (names == name)
            taken |= {shares.argmax()} if shares.max() >= 0.5 else set()
            count += 1
        hits, count = hits + len(taken), count + len(names)
    return 2 * hits / count


def numpy_accuracy(truth, predicted):
    pairs = zip(truth, predicted, strict=True)
    return sum(np.count_nonzero(np.equal(*pair)) for pair in pairs) / sum(map(len, truth))


def calibrated(scores, truth):
    found = Calibration.fitted(scores, torch.ones_like(scores), truth)
    return [found.slope, found.bias]


def calibrated_by_sklearn(scores, truth):
    """With the same choice of threshold."""
    from sklearn.linear_model import LogisticRegression

    logits, truth = scores.double().logit(1e-7).numpy(), truth.numpy()
    fitted = LogisticRegression(C=1e6).fit(logits[:, None], truth)
    hits = truth[(-logits).argsort()].cumsum()
    (2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max()
    return [fitted.coef_.item(), fitted.intercept_.item()]


def scoring(name, make, ours, peer_name, peer, **options):
    def prepare(function):
        return lambda *inputs: lambda: [torch.tensor(function(*inputs))]

    contenders = [Contender(OURS, prepare(ours)), Contender(peer_name, prepare(peer), **options)]
    return Workload(name, "cpu", make, contenders)


def scorings():
    def frame_labels(frames, kind):
        random = np.random.default_rng(0)
        truth = [random.integers(10, size=frames).repeat(random.integers(1, 100, frames))[:frames]]
        return [[kind(one) for one in side * 10] for side in (truth, [np.roll(truth[0], 9)])]

    def candidates(count):
        logits = 3 * torch.randn(count) - 6
        return logits.sigmoid(), torch.rand(count) < (0.8 * logits - 0.3).sigmoid()

    def roughly(theirs, ours):  # the priors differ
        torch.testing.assert_close(theirs, ours, atol=0.03, rtol=0)

    for frames in 500, 100_000:
        for kind, form in ("lists", np.ndarray.tolist), ("arrays", np.asarray):
            make, size = partial(frame_labels, frames, form), f"10 {kind} of {frames} frames"
            accuracy = metrics.frame_accuracy, "NumPy", numpy_accuracy
            yield scoring(f"frame_accuracy, {size}", make, *accuracy)
            yield scoring(f"segmental_f1, {size}", make, metrics.segmental_f1, "NumPy", looped_f1)
    for count in 10_000, 1_000_000:
        name, make = f"Calibration.fitted, {count} candidates", partial(candidates, count)
        peer = "scikit-learn", calibrated_by_sklearn
        yield scoring(name, make, calibrated, *peer, package="sklearn", agree=roughly)


@every_contender(scorings())
@pytest.mark.benchmark(max_time=0.2)
def test_score(benchmark, workload, contender):
    measure(benchmark, workload, contender)
