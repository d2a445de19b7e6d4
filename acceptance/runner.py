"""Runs stages of jobs within their time, goes on after failures, and reports as it goes."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

TOTAL_SECONDS = 525
_GRACE = 4  # seconds for an interrupted job to print what it has
_LINES_IF_PASSED, _LINES_IF_NOT = 8, 50


@dataclass(frozen=True)
class Job:
    name: str
    command: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    table: Path | None = None  # Markdown that the job writes, for the report
    required: bool = True


@dataclass(frozen=True)
class Stage:
    """Jobs that run side by side."""

    seconds: float
    jobs: Sequence[Job]


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: str
    seconds: float = 0
    output: str = ""

    @property
    def acceptable(self) -> bool:
        return self.status == "passed" or not self.job.required


class Report:
    """`report.md` has each job's status and last lines, and `log.txt` all that it printed."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.log = folder / "report.md", folder / "log.txt"
        self.log.write_bytes(b"")
        self.outcomes: dict[str, Outcome] = {}

    def note(self, outcome: Outcome) -> None:
        self.outcomes[outcome.job.name] = outcome
        if outcome.output:
            with self.log.open("a", encoding="utf-8") as log:
                log.write(f"===== {outcome.job.name}: {outcome.status}\n{outcome.output}\n")
        lines = ["# Acceptance run", "", "| Job | Status | Seconds |", "| --- | --- | --- |"]
        for name, one in self.outcomes.items():
            optional = "" if one.job.required else " (optional)"
            lines.append(f"| {name}{optional} | {one.status} | {one.seconds:.0f} |")
        for one in self.outcomes.values():
            lines += _section(one) if one.output else []
        self.path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _section(outcome: Outcome) -> list[str]:
    file = outcome.job.table
    table = file.read_text(encoding="utf-8").splitlines() if file and file.exists() else []
    rest = [line[:300] for line in outcome.output.splitlines() if line not in table]
    count = _LINES_IF_PASSED if outcome.status == "passed" else _LINES_IF_NOT
    return ["", f"## {outcome.job.name}", "", *table, "```", *rest[-count:], "```"]


class _Running:
    """A job in a process group of its own, so that it can be stopped with all that it started."""

    def __init__(self, job: Job, variables: Mapping[str, str], folder: Path) -> None:
        self.job, self.start, self.output = job, time.monotonic(), TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            # Through env, a missing program is a failed job like any other.
            ["env", *job.command],
            cwd=folder,
            env={**variables, **job.variables},
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def outcome_within(self, seconds: float) -> Outcome:
        try:
            code = self.process.wait(seconds)
            status = f"FAILED with exit status {code}" if code else "passed"
        except subprocess.TimeoutExpired:
            status = "OUT OF TIME"
            self.send(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_GRACE)
        self.send(signal.SIGKILL)
        with self.output:
            self.output.seek(0)
            text = self.output.read().decode(errors="replace")
        return Outcome(self.job, status, time.monotonic() - self.start, text)


def run(
    stages: Sequence[Stage],
    report: Report,
    variables: Mapping[str, str],
    folder: Path,
    total: float = TOTAL_SECONDS,
    stretch: float = 1,
) -> bool:
    """Whether every required job passed. A stage gets its own time, or what is left of `total`."""
    deadline = time.monotonic() + stretch * total
    for stage in stages:
        for job in stage.jobs:
            report.note(Outcome(job, "not started"))
    for stage in stages:
        seconds = min(stretch * stage.seconds, deadline - time.monotonic())
        if seconds <= 0:
            break
        running = [_Running(job, variables, folder) for job in stage.jobs]
        with ThreadPoolExecutor(len(running)) as pool:
            try:
                for job in stage.jobs:
                    report.note(Outcome(job, "running"))
                waits = [pool.submit(one.outcome_within, seconds) for one in running]
                for outcome in (wait.result() for wait in as_completed(waits)):
                    report.note(outcome)
                    print(
                        f"{outcome.job.name}: {outcome.status} ({outcome.seconds:.0f} s)",
                        flush=True,
                    )
            except KeyboardInterrupt:  # which does not reach other process groups
                for one in running:
                    one.send(signal.SIGKILL)
                raise
    return all(outcome.acceptable for outcome in report.outcomes.values())
