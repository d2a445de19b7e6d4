"""The code, commands and names in the docs. `make docs` checks their links."""

import pkgutil
import re
import shlex
from pathlib import Path

import chart
import pytest
import typer
from PIL import Image

from hoikernels import cli
from hoikernels.data import synthetic_scenes
from hoikernels.tasks.hoi.photos import BoxDetector

ROOT = Path(__file__).parents[1]


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(params=PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def page(request):
    return request.param


def blocks(page):
    """The language and the text of each block of code."""
    return re.findall(r"```(.*)\n((?s:.*?))```", page.read_text())


def commands(script):
    """The arguments of each `hoikernels` command."""
    lines = re.findall(r"(?:^| -m )hoikernels (.*)", script.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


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
    return lambda words: root.main(words, standalone_mode=False)


@pytest.fixture
def photo(tmp_path, monkeypatch):
    """A blank `photo.jpg`, whose boxes are those of a synthetic scene, so nothing is downloaded."""
    Image.new("RGB", (640, 480)).save(tmp_path / "photo.jpg")
    (scene,) = synthetic_scenes(1, seed=2).scenes
    monkeypatch.setattr(BoxDetector, "scene", lambda *_: scene)


def test_code_runs(page, run, photo):
    """The commands of a tutorial run too, in turn with its Python."""
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "sh" and page.parent.name == "tutorials":
            for words in commands(code):
                result = run(*words, "--json")
                assert isinstance(result, dict), result
                assert all(result[score] > 90 for score in {"accuracy", "map"} & result.keys())


def test_commands_parse(page, parse):
    for words in commands("".join(code for language, code in blocks(page) if language == "sh")):
        parse(words)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if found := re.fullmatch(r"(?:hoikernels |(?=(?:actions|hoi|video) ))(.*)", span):
            # A mention may lack arguments, or a last value.
            parse([*shlex.split(found[1]), "--help", "--help"])


def test_the_parser_refuses_what_the_command_would(parse):
    for line in "hoi fit a.json", "hoi train a.json --epoch 2 --help", "video predict run":
        with pytest.raises(Exception, match=r"No such|files|FILES"):
            parse(line.split())


def test_names_exist(page):
    for name in re.findall(r"`(hoikernels(?:\.\w+)+)", prose(page)):
        pkgutil.resolve_name(name)


def test_pages_that_the_code_names_exist():
    for source in ROOT.glob("hoikernels/**/*.py"):
        for name in re.findall(r"docs/[\w/-]+\.md", source.read_text()):
            assert (ROOT / name).exists(), source


def test_the_chart_shows_the_figures_of_the_tables():
    drawn = re.findall(r">([\d.]+x [^<]+)</text>", (chart.RESULTS / "speed.svg").read_text())
    assert drawn == [chart.caption(*row) for row in chart.speed_ups()], "run bench/chart.py"
