"""Every public name has a full docstring, whose examples run."""

import doctest
import importlib
import inspect
import re

import numpy as np
import pytest
import torch

import hoikernels as hk

PACKAGES = ["", ".data", ".estimators", ".jobs", ".metrics", ".models", ".nn", ".pyg", ".tasks"]
PACKAGES += [".tasks.actions", ".tasks.hoi", ".tasks.video"]


def is_our_method(member):
    function = member.fget if isinstance(member, property) else member
    return inspect.isroutine(function) and "hoikernels." in str(getattr(function, "__module__", ""))


def public_names(package):
    """What the package exports, and the methods and properties that its classes have from us."""
    if package == ".pyg":
        pytest.importorskip("torch_geometric")
    module = importlib.import_module(f"hoikernels{package}")
    for name in module.__all__:
        exported = getattr(module, name)
        yield name, exported
        if inspect.isclass(exported):
            # A PyG layer's other methods are PyG's own interface, or serve `forward`.
            for member in ["forward"] if package == ".pyg" else dir(exported):
                found = getattr(exported, member, None)
                if not member.startswith("_") and is_our_method(found):
                    yield f"{name}.{member}", found


def section(docstring, title):
    return "".join(re.findall(rf"^{title}:\n((?: .*\n|\n)*)", docstring + "\n", re.MULTILINE))


def missing_parts(name, thing):
    docstring = inspect.cleandoc(thing.__doc__ or "")
    if not docstring or docstring.startswith(f"{name}("):  # dataclasses make one up
        return ["a docstring"]
    if not callable(thing):
        return []
    signature = inspect.signature(thing)
    entries = section(docstring, "Args") + section(docstring, "Attributes")
    described = re.findall(r"\w+", " ".join(re.findall(r"^    (\S[^:]*):", entries, re.MULTILINE)))
    missing = [p for p in signature.parameters if p not in [*described, "self"] and p[0] != "_"]
    gives_result = signature.return_annotation not in (None, "None") and not inspect.isclass(thing)
    if gives_result and not re.search(r"^(Returns|Yields)\b", docstring, re.MULTILINE):
        missing.append("Returns:")
    is_record = inspect.isclass(thing) and not section(docstring, "Args")
    if "." not in name and not is_record and ">>>" not in docstring:
        missing.append("Examples:")
    return missing


@pytest.mark.parametrize("package", PACKAGES)
def test_docstrings_are_complete(package):
    missing = {name: missing_parts(name, thing) for name, thing in public_names(package)}
    gaps = [f"{name} lacks {', '.join(parts)}" for name, parts in missing.items() if parts]
    assert not gaps, "\n".join(gaps)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
@pytest.mark.parametrize("package", PACKAGES)
def test_examples_run(package, tmp_path_factory, monkeypatch):
    runner, things = doctest.DocTestRunner(verbose=False), dict(public_names(package))
    for name, thing in things.items():
        monkeypatch.chdir(tmp_path_factory.mktemp("example"))
        names = {"hk": hk, "np": np, "torch": torch, **things}
        runner.run(doctest.DocTestParser().get_doctest(thing.__doc__ or "", names, name, None, 0))
    assert runner.tries and not runner.failures


def test_gaps_in_a_docstring_are_found():
    def scaled(values, factor) -> float:
        """Scales.

        Args:
            values: What the factor multiplies.
        """

    assert missing_parts("scaled", scaled) == ["factor", "Returns:", "Examples:"]
    assert missing_parts("bare", lambda: None) == ["a docstring"]
