"""The runner of `make gpu-check`, and that its stages name things that exist."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
from sample_scenes import official_vcoco, write_vcoco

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


def test_jobs_import_from_wheels_and_read_files_without_msgspec(tmp_path, monkeypatch, capsys):
    with zipfile.ZipFile(tmp_path / "peer.whl", "w") as wheel:
        wheel.writestr("carried_peer.py", "")
    monkeypatch.setattr(environment.importlib.util, "find_spec", lambda name: None)
    for name, content in official_vcoco().items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    write_vcoco(tmp_path / "a.json")
    code = f"""
import carried_peer, msgspec
from hoikernels import data, tasks
print(msgspec.__file__)
print(data.read_triplets("vcoco.json", "coco.json"), data.read_triplets("a.json"))
for kind, name in zip((tasks.InteractionDetector, tasks.VideoRecognizer, tasks.ActionRecognizer),
                      ("hoi-2", "video-1", "actions-2")):
    print(kind.load("{environment.ROOT}/python_tests/support/stored_runs/" + name).settings)
"""
    variables = environment.environment("cpu", tmp_path, tmp_path)
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=variables, cwd=tmp_path, text=True
    )
    decoder, found = output.split("\n", 1)
    assert decoder.endswith("stand_ins/msgspec.py")
    monkeypatch.chdir(tmp_path)
    exec(code.replace("carried_peer, ", ""))
    assert found == capsys.readouterr().out.split("\n", 1)[1]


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
