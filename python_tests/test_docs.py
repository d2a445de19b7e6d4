"""The code, commands, names and links in the docs."""

import pkgutil
import re
import shlex
from pathlib import Path

import chart
import pytest
import typer

from hoikernels import cli

ROOT = Path(__file__).parents[1]


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(params=PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def page(request):
    return request.param


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@pytest.fixture(scope="module")
def parse():
    """The real parser, with commands that do nothing."""

    def disarmed(command):
        command.callback = None
        for inner in getattr(command, "commands", {}).values():
            disarmed(inner)
        return command

    root = disarmed(typer.main.get_command(cli.app))
    return lambda line: root.main(shlex.split(line, comments=True), standalone_mode=False)


def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


def test_commands_parse(page, parse):
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"(?:^| -m )hoikernels (.*)", script, re.MULTILINE):
        parse(line)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if found := re.fullmatch(r"(?:hoikernels |(?=(?:actions|hoi|video) ))(.*)", span):
            parse(f"{found[1]} --help --help")  # a mention may lack arguments, or a last value


def test_the_parser_refuses_what_the_command_would(parse):
    for line in "hoi fit a.json", "hoi train a.json --epoch 2 --help", "video predict run":
        with pytest.raises(Exception, match=r"No such|files|FILES"):
            parse(line)


def test_names_exist(page):
    for name in re.findall(r"`(hoikernels(?:\.\w+)+)", prose(page)):
        pkgutil.resolve_name(name)


def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_pages_that_the_code_names_exist():
    for source in ROOT.glob("hoikernels/**/*.py"):
        for name in re.findall(r"docs/[\w/-]+\.md", source.read_text()):
            assert (ROOT / name).exists(), source


def test_the_chart_shows_the_figures_of_the_tables():
    drawn = re.findall(r">([\d.]+x [^<]+)</text>", (chart.RESULTS / "speed.svg").read_text())
    assert drawn == [chart.caption(*row) for row in chart.speed_ups()], "run bench/chart.py"
