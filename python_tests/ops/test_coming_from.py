"""Runs the rows of the manual's "coming from" tables against the real packages."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk

# library: {a name that its rows use: "module" or "module:attribute"}
IMPORTS = {
    "PyPose": {"pp": "pypose"},
    "kornia": {name: f"kornia.geometry.liegroup:{name}" for name in ("Se3", "So3")},
    "RoMa": {"roma": "roma"},
    "SciPy": {name: f"scipy.spatial.transform:{name}" for name in ("Rotation", "RigidTransform")},
    "dtaidistance": {"dtw": "dtaidistance.dtw", "dtw_ndim": "dtaidistance.dtw_ndim"},
    "tslearn": {"metrics": "tslearn.metrics", "barycenters": "tslearn.barycenters"},
    "aeon": {"distances": "aeon.distances"},
    "librosa": {"sequence": "librosa.sequence"},
    "dtw-python": {"dtw": "dtw:dtw"},
    "Whisper": {"whisper": "transformers.models.whisper.generation_whisper"},
    "torchdtw": {"torchdtw": "torchdtw"},
    "pysdtw": {"pysdtw": "pysdtw"},
}


def rows(page):
    text = (Path(__file__).parents[2] / "docs" / "guide" / page).read_text()
    found = re.findall(r"^\| ([\w-]+) \| `(.+)` \| `(.+)` \|$", text, re.MULTILINE)
    return [row for row in found if row[0] in IMPORTS]


def both_sides(library, theirs, ours, names):
    for name, place in IMPORTS[library].items():
        module, _, attribute = place.partition(":")
        names[name] = pytest.importorskip(module)
        if attribute and not hasattr(names[name], attribute):
            pytest.skip(f"this {library} has no {attribute}")
        names[name] = getattr(names[name], attribute) if attribute else names[name]
    found = eval(theirs, names)
    found = found.tensor() if hasattr(found, "ltype") else torch.as_tensor(found)
    return found, eval(ours, {"hk": hk, "torch": torch, **names})


@pytest.mark.parametrize(("library", "theirs", "ours"), rows("lie.md"))
def test_lie_groups(library, theirs, ours):
    x, other = torch.rand(2, 20, 6, dtype=torch.float64) - 0.5
    w, v = x[:, 3:].clone(), other[:, 3:].clone()
    names = {"x": x, "w": w, "p": v, "T": hk.se3_exp(other)}
    names.update(R=hk.so3_exp(w), S=hk.so3_exp(v), q=hk.so3_exp(w, "q"), r=hk.so3_exp(v, "q"))
    names.update(g=hk.se3_exp(other, "tq"), h=hk.se3_exp(x, "tq"))
    names.update(d=x.clone(), P=x[:, :3].clone(), Q=other[:, :3].clone(), torch=torch)
    assert_close(*both_sides(library, theirs, ours, names), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("library", "theirs", "ours"), rows("dtw.md"))
def test_dtw(library, theirs, ours, monkeypatch):
    if library == "librosa":  # compiles ufuncs on import all the same, of which DTW uses none
        for name in ("vectorize", "guvectorize"):
            monkeypatch.setattr(pytest.importorskip("numba"), name, lambda *_, **__: lambda f: f)
    x, y = torch.randn(2, 4, 20, 3, dtype=torch.float64).numpy()
    names = {"X": x, "Y": y, "x": x[0], "y": y[0], "s": x[0, :, 0].copy(), "t": y[0, :17, 0].copy()}
    names.update(
        np=np, A=torch.tensor(x), B=torch.tensor(y), C=torch.rand(6, 9, dtype=torch.float64)
    )
    found, expected = both_sides(library, theirs, ours, names)
    assert_close(found.to(expected).reshape(expected.shape), expected, rtol=1e-6, atol=1e-9)
