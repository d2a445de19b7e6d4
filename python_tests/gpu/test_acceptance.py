"""The runner of `make gpu-check`, and that its stages name things that exist."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from acceptance import environment
from acceptance.runner import Job, Report, Stage, run
from acceptance.stages import BENCHMARKS, stages


def python(name, code, **options):
    return Job(name, [sys.executable, "-uc", code], **options)


def statuses(report):
    return dict(re.findall(r"^\| (.+) \| (.+) \| \d+ \|$", report.path.read_text(), re.MULTILINE))


def test_it_goes_on_after_failures_and_reports_as_it_goes(tmp_path):
    report, table = Report(tmp_path / "out"), tmp_path / "table.md"
    plan = [
        Stage(60, [python("crash", "1 / 0"), Job("absent", ["no-such-program"])]),
        Stage(60, [python("reader", f"assert 'ZeroDivision' in open('{report.path}').read()")]),
        Stage(60, [python("writer", "print(open('table.md', 'w').write('2x'))", table=table)]),
    ]
    assert not run(plan, report, os.environ, tmp_path)
    assert statuses(report) == {
        "crash": "FAILED with exit status 1",
        "absent": "FAILED with exit status 127",
        "reader": "passed",
        "writer": "passed",
    }
    assert "## writer\n\n2x" in report.path.read_text()
    assert "ZeroDivisionError" in report.log.read_text()


def test_a_job_that_hangs_is_stopped_and_the_total_is_kept(tmp_path):
    report, deaf = Report(tmp_path), Job("deaf", ["sh", "-c", "trap '' INT; sleep 600"])
    plan = [Stage(600, [deaf]), Stage(600, [python("late", "")])]
    assert not run(plan, report, os.environ, tmp_path, total=1)
    assert statuses(report) == {"deaf": "OUT OF TIME", "late": "not started"}


def test_only_required_jobs_decide(tmp_path):
    plan = [Stage(60, [python("fine", ""), python("extra", "1 / 0", required=False)])]
    assert run(plan, Report(tmp_path), os.environ, tmp_path)


def test_jobs_import_from_wheels_and_manage_without_jiter(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "peer.whl", "w") as wheel:
        wheel.writestr("carried_peer.py", "")
    monkeypatch.setattr(environment.importlib.util, "find_spec", lambda name: None)
    code = "import carried_peer, jiter; print(jiter.__file__, jiter.from_json(b'[1]'))"
    variables = environment.environment("cpu", tmp_path, tmp_path)
    found = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
    assert found.endswith("stand_ins/jiter.py [1]\n")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_jobs_have_names_of_their_own(device, tmp_path):
    names = [job.name for stage in stages(device, tmp_path) for job in stage.jobs]
    assert len(set(names)) == len(names)


def test_each_choice_of_benchmarks_finds_ours_and_peers_for_a_gpu():
    files = [f"bench/{chosen.file}" for chosen in BENCHMARKS]
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "--device=cuda", *files]
    listed = subprocess.check_output(command, cwd=environment.ROOT, text=True)
    for chosen in BENCHMARKS:
        names = re.findall(rf"{chosen.file}::(?={chosen.pattern})(.*)", listed)
        assert {name.endswith("-hoikernels]") for name in names} == {True, False}, chosen
        assert all("[cuda-" in name for name in names)
        assert any("compiled" in name for name in names) == chosen.compiles
