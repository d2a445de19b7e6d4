"""`hoikernels check`, and its cases on each device and instruction set present."""

import json
import subprocess
import sys

import pytest
import torch

import hoikernels as hk
from hoikernels import checks, cli, reference
from hoikernels.checks import runner
from hoikernels.checks.trial import trials_of


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] * case.large)
        for case in checks.CASES
    ],
)
def test_values_and_gradients_match_the_reference(case, device):
    assert checks.failures([trial.name for trial in trials_of(case)], device) == {}


def test_every_op_with_a_reference_has_a_case_of_its_own_name():
    named = {name for case in checks.CASES for name in (case.op, case.name.split("-")[0])}
    assert {*hk.__all__} & {*dir(reference)} <= named
    assert len({case.name for case in checks.CASES}) == len(checks.CASES)


def test_the_command_passes_without_pytest():
    code = "import sys; sys.modules['pytest'] = None; from hoikernels import cli; cli.main()"
    words = ["check", "--only", "float32/3x22", "--json"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["failed"] == 0
    assert result["passed"] > 100


def slightly_wrong(op, *args, **options):
    return op(*args, **options) * (1 + 1e-5)


def wrong_gradient(op, first, second, **options):
    return op(first, 2 * second - second.detach(), **options)


def not_a_number(op, *args, **options):
    return op(*args, **options) + torch.nan


def wrong_dtype(op, *args, **options):
    return op(*args, **options).double()


def raising(op, *args, **options):
    raise RuntimeError("no such kernel\nand a long trace")


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (slightly_wrong, "the output is off by"),
        (wrong_gradient, "the gradient of input 2 is off by"),
        (not_a_number, "the output is off by nan"),
        (wrong_dtype, "a result has dtype torch.float64"),
        (raising, "RuntimeError: no such kernel"),
    ],
)
def test_a_planted_fault_is_named_and_fails_the_command(fault, named, monkeypatch, capsys):
    def output_of(*words):
        monkeypatch.setattr(sys, "argv", ["hoikernels", "check", "--only=tq/float32/3x22", *words])
        with pytest.raises(SystemExit, match=r"^1$"):
            cli.main()
        return capsys.readouterr().out

    sound = hk.se3_compose
    monkeypatch.setattr(hk, "se3_compose", lambda *args, **options: fault(sound, *args, **options))
    name, result = "se3_compose-tq/float32/3x22/contiguous", json.loads(output_of("--json"))
    assert f"FAILED {name}: {named}" in output_of()
    assert [*result["failures"]] == [name]
    assert result["failed"] == 1
    assert result["passed"] > 10


def test_a_fresh_process_takes_over_when_the_device_refuses_all_work(monkeypatch):
    monkeypatch.setattr(hk, "se3_exp", raising)
    monkeypatch.setattr(runner, "_works", lambda device: False)
    names = [name for name in checks.TRIALS if name.startswith("se3_exp-tq")]
    assert [*checks.failures(names, torch.device("cpu"))] == names[:1]


def test_a_name_that_matches_nothing_is_no_pass(run):
    assert "--only: expected part of a check's name" in run("check", "--only", "abacus")
