"""Reading a folder of NTU-format text, from the page cache to arrays."""

import functools
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from harness import OURS, Contender, Workload, every_contender, measure

from hoikernels.data import read_clips

CLIPS, FRAMES = 100, 85  # an NTU clip has about that many frames


def synthetic_text(people, random):
    """With the data set's seven digits and line ends. The first person moves most."""
    centre = [0.1, 0.1, 3.5, 270, 200, 1000, 550, 0, 0, 0, 0]
    spread = np.array([0.4, 0.4, 0.3, 30, 30, 90, 90, 0.5, 0.5, 0.5, 0.5])
    lines = [str(FRAMES)]
    for _ in range(FRAMES):
        lines.append(str(people))
        for person in range(people):
            lines += [f"{72057594037931101 + person} 0 1 1 1 1 0 0.02764709 0.05745083 2", "25"]
            rows = random.normal(centre, spread / (1 + person), (25, 11)).tolist()
            lines += [" ".join(f"{value:.7g}" for value in row) + " 2" for row in rows]
    return "\r\n".join(lines) + "\r\n"


@functools.cache
def synthetic_folder(people):
    folder, random = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    for k in range(CLIPS):
        path = Path(folder.name, f"S001C001P001R001A{k + 1:03}.skeleton")
        path.write_bytes(synthetic_text(people, random).encode())
    return [folder]


def read_with_hoikernels(folder):
    clips = read_clips(folder.name).clips
    return [person for c in clips for person in (c.joints, c.partner) if person is not None]


def read_with_plain_python(folder):
    """Converts only x, y and z, checks nothing, and neither ranks bodies nor fills gaps."""
    people = []
    for path in sorted(Path(folder.name).iterdir()):
        bodies = defaultdict(list)
        with path.open() as file:
            for _ in range(int(next(file))):
                for _ in range(int(next(file))):
                    values = bodies[next(file).split()[0]]
                    for _ in range(int(next(file))):
                        x, y, z = next(file).split()[:3]
                        values += float(x), float(y), float(z)
        people += [np.array(values, np.float32).reshape(-1, 25, 3) for values in bodies.values()]
    return people


def assert_equal(theirs, ours):
    assert all(torch.as_tensor(a).equal(b) for a, b in zip(theirs, ours, strict=True))


CONTENDERS = [
    Contender(name, lambda folder, read=read: lambda: read(folder), agree=assert_equal)
    for name, read in [(OURS, read_with_hoikernels), ("plain Python", read_with_plain_python)]
]
WORKLOADS = [
    Workload(
        f"NTU text, {CLIPS} clips of {who}",
        "cpu",
        functools.partial(synthetic_folder, n),
        CONTENDERS,
    )
    for n, who in [(1, "one person"), (2, "two people")]
]


@every_contender(WORKLOADS)
def test_readers(benchmark, workload, contender):
    measure(benchmark, workload, contender)
