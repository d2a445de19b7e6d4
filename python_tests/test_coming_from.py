"""Runs the rows of the manual's "coming from" tables against the real packages."""

import re
from pathlib import Path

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
}


def rows(page):
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    found = re.findall(r"^\| (\w+) \| `(.+)` \| `(.+)` \|$", text, re.MULTILINE)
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
    assert_close(*both_sides(library, theirs, ours, names), rtol=0, atol=1e-9)
