"""Every example in the README and the manual, as far as it goes without a reader's own files."""

import ast
import contextlib
import functools
import inspect
import re
import shlex
import shutil
import socket
import sys
import tomllib
import typing
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import pytest
import typer
import yaml
from markdown_it import MarkdownIt

import simbench
from simbench import InputError, Scenario
from simbench.bench import offline, plan
from simbench.bench.campaign.episode import run_episode
from simbench.bench.catalog import bundled, locate
from simbench.bench.driver_files import real_roles
from simbench.bench.plugins import BUNDLED, find_class
from simbench.bench.procedures import PROCEDURES
from simbench.bench.scenario_files import find_scenarios
from simbench.cli import app, options

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app)
# The others wait for a device, train, measure or work on whole volumes.
RUN = {
    *("run", "campaign", "compare", "safe-speed", "falsify", "replay"),
    *("list", "show", "new", "render", "dataset"),
}
LONGEST_S = 0.15
CHEAPER = {"cluster": None, "count": 1, "episodes": 2}
PARTS = ("phantom", "rig", "perception", "controller")
LOOPS = {
    simbench.Controller: ("subretinal-injection", "controller"),
    simbench.Pipeline: ("subretinal-injection", "perception"),
    simbench.Fixture: ("vessel-avoidance", "controller"),
    simbench.VesselPipeline: ("vessel-avoidance", "perception"),
}
LOADED = {simbench.Segmenter: "segmenter", simbench.ShadowFinder: "shadow-finder"}


class Example(NamedTuple):
    page: Path
    line: int
    language: str
    text: str
    saved_as: str | None = None  # if the paragraph before it says "Save this as `NAME`"


@functools.cache
def examples_in(page):
    found, paragraph = [], ""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "inline":
            paragraph = token.content
        elif token.type == "fence":
            name = re.search(r"Save this.*? as `(.*?)`", paragraph, re.DOTALL)
            language = token.info or ("sh" if token.content.startswith("simbench ") else "text")
            found.append(Example(page, token.map[0] + 1, language, token.content, name and name[1]))
    return found


def workflow(path):
    jobs = yaml.safe_load(path.read_text(encoding="utf-8"))["jobs"].values()
    return Example(path, 1, "sh", "\n".join(s.get("run", "") for job in jobs for s in job["steps"]))


def is_missing(name):
    """Whether it names a file or folder that only the reader has."""
    if isinstance(name, str):
        name = re.sub(r"(?<=\.py):\w+$", "", name)
        if not re.fullmatch(r"[^ =]*(/[^ ]*|\.[A-Za-z]\w{1,4})", name):
            return False
    return isinstance(name, str | Path) and not Path(name).exists()


# A reader's folder, and a bench that is quick enough to try every example on


class Enough(BaseException):
    """The example has got as far as long work, or a device."""


def enough(*arguments, **options):
    raise Enough


class OneEpisode:
    """In place of worker processes: a scenario's first episode stands for all of them."""

    def __init__(self, *arguments, **options):
        self.replies = {}

    def submit(self, job):
        if (key := (str(job.scenario), job.record_path)) not in self.replies:
            self.replies[key] = run_episode(job, job.plan())
        (future := Future()).set_result(self.replies[key])
        return future

    def capacity(self):
        return 1

    def close(self):
        pass


def cut_runs_short(patch):
    def checked(values, whole=plan.RunSettings.checked):
        return whole(values).model_copy(update={"duration_s": LONGEST_S})

    patch.setattr(plan.RunSettings, "checked", checked)
    patch.setattr("simbench.report.pages._plotly", str)


@pytest.fixture(scope="session")
def earlier_work(tmp_path_factory):
    """What the first pages have a reader make, and later ones refer to."""
    folder = tmp_path_factory.mktemp("reader")
    with pytest.MonkeyPatch.context() as patch:
        cut_runs_short(patch)
        for name in ("subretinal-injection", "vessel-avoidance"):
            simbench.run(name, out=folder / "runs" / f"{name}-1")
    simbench.new("controller", folder / "mine")
    simbench.new("scenario", folder / "scenarios" / "injection")
    return folder


@pytest.fixture
def reader(earlier_work, tmp_path, monkeypatch):
    """Works in a copy of that folder, with no network."""
    shutil.copytree(earlier_work, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr("simbench.bench.plugins._plugin_folders", [])
    cut_runs_short(monkeypatch)
    monkeypatch.setattr("simbench.bench.campaign.pool.LocalWorkers", OneEpisode)
    monkeypatch.setattr("simbench.bench.campaign.conduct.own_files", list)
    monkeypatch.setattr("simbench.tools.falsify.run_elsewhere", lambda *arguments: None)
    for task in offline.OFFLINE:
        monkeypatch.setitem(offline.OFFLINE, task, enough)
    for name in ("benchmark", "train_network", "dataset", "serve"):
        stop = functools.wraps(getattr(simbench, name))(lambda *_, **__: enough())
        monkeypatch.setitem(vars(simbench), name, stop)
    for method in ("bind", "connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, method, enough)
    yield
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


# Shell


def try_shell(example):
    for line in example.text.replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("$ "), comments=True)
        assert words[:3] != ["pip", "install", "simbench"], "that package is unrelated"
        if words[:1] == ["simbench"]:
            ends = (at for at, word in enumerate(words) if word in ("&", "&&", "|", ">"))
            try_command(words[1 : next(ends, None)])


def try_command(words):
    command, name = COMMANDS, words[0]
    while hasattr(command, "commands"):
        assert words[0] in command.commands, f"there is no command {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    context = command.make_context(name, words)
    if not context.params.get("max_failure_rate"):  # which needs its number of episodes
        context.params |= {key: value for key, value in CHEAPER.items() if key in context.params}
    given = {key: value for key, value in context.params.items() if value and key != "out"}
    hints = typing.get_type_hints(inspect.unwrap(command.callback))
    paths = {key for key, hint in hints.items() if "pathlib" in str(hint)}
    values = [
        Path(each) if key in paths else each
        for key, value in given.items()
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
    settings = options.parse_changes(given.get("changes"))
    simulated = resolve_names(given, settings)
    if name in RUN and simulated and not any(map(is_missing, [*values, *settings.values()])):
        if name == "new":  # it may be one of the files that are already there
            context.params["name"] = f"new/{context.params['name']}"
        with contextlib.suppress(typer.Exit, Enough):  # a run that is cut short does not pass
            command.invoke(context)


def resolve_names(given, settings):
    """Leaves out the reader's own files, and their settings. Says if all is simulated."""
    own = [part for part in PARTS if is_missing(given.get(part))]
    parts = {part: given[part] for part in PARTS if part in given and part not in own}
    names = given.get("scenarios") or [given.get("scenario")]
    if not all(names):
        for kind in parts.keys() & {"phantom", "rig"}:
            locate(kind, parts[kind])
        for name in map(parts.get, parts.keys() & {"perception", "controller"}):
            assert ":" in name or any(name in known for known in BUNDLED.values()), name
        return True
    if any(map(is_missing, names)):
        return False
    settings = {key: value for key, value in settings.items() if key.split(".")[0] not in own}
    plans = [simbench.show(x, settings=settings, **parts)[0] for x in find_scenarios(names)[0]]
    return not any(real_roles(each.rig) for each in plans)


# Python


def try_python(example):
    file = Path(example.saved_as or "example.py")
    file.write_text(example.text, encoding="utf-8")
    tree = ast.parse(example.text)
    check_calls(tree)
    # The reader's addresses. Nothing can connect to them here.
    made = dict.fromkeys(re.findall(r"\w+_host\b", example.text), "127.0.0.1")
    made["__name__"] = "example"
    try:
        exec(compile(tree, file, "exec"), made)
    except (InputError, FileNotFoundError) as error:
        texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        if not any(is_missing(text) and text in str(error) for text in texts):
            raise
    for name, thing in made.items():
        if name == "scenario":
            assert simbench.run(file).verdict != "error"
        elif isinstance(thing, type) and thing.__module__ == "example":
            try_class(thing, f"{file}:{name}")
        elif name.startswith("test_") and "run_scenario" in inspect.signature(thing).parameters:
            marks = getattr(thing, "pytestmark", ())
            thing(run_scenario=simbench.run, **{m.args[0]: next(iter(m.args[1])) for m in marks})


def check_calls(tree):
    """Even in code that is not reached, what it imports exists and takes those arguments."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), "imports", "exec"), imported := {})
    for node in ast.walk(tree):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if re.fullmatch(r"[\w.]+", name) and name.split(".")[0] in imported:
            called = eval(name, imported)
            unpacks = any(isinstance(x, ast.Starred) for x in node.args) or any(
                each.arg is None for each in node.keywords
            )
            if (getattr(called, "__module__", None) or "").startswith("simbench") and not unpacks:
                inspect.signature(called).bind(*node.args, **{x.arg: x for x in node.keywords})


def try_class(kind, name):
    assert not inspect.isabstract(kind), f"{name} lacks {kind.__abstractmethods__}"
    for base, (scenario, part) in LOOPS.items():
        if issubclass(kind, base):
            result = simbench.run(scenario, **{part: name})
            assert result.verdict != "error", result.reasons
    for base, plugin_kind in LOADED.items():
        if issubclass(kind, base):
            find_class(plugin_kind, name)


# TOML


def try_toml(example):
    """It must be a phantom or a rig of some task. Without `extends`, it adds to the usual one."""
    parent, file, problems = tomllib.loads(example.text).get("extends"), Path("example.toml"), []
    for task, procedure in PROCEDURES.items():
        scenario = Scenario(task=task(), limits=[simbench.Limit("perception_ms", at_most=1)])
        for kind, usual in zip(("phantom", "rig"), procedure.usual, strict=True):
            if parent is None or parent in bundled(kind):
                file.write_text(f'extends = "{usual}"\n' * (not parent) + example.text, "utf-8")
                try:
                    return simbench.show(scenario, **{kind: file})
                except InputError as error:
                    problems.append(f"As a {kind} for {task.__name__}: {error}")
    raise AssertionError("\n".join(problems) or f"nothing bundled is called {parent}")


TRIALS = {"sh": try_shell, "bash": try_shell, "python": try_python, "toml": try_toml}
EXAMPLES = [each for page in PAGES for each in examples_in(page) if each.language in TRIALS]
EXAMPLES += map(workflow, sorted((ROOT / "examples").glob("*.yml")))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda each: f"{each.page.name}:{each.line}")
def test_the_example_works(reader, example):
    for each in examples_in(example.page):
        if each.saved_as:
            Path(each.saved_as).write_text(each.text, encoding="utf-8")
    with contextlib.suppress(Enough):
        TRIALS[example.language](example)


def test_no_example_escapes_by_its_language():
    languages = {each.language for page in PAGES for each in examples_in(page)}
    assert {"sh", "python", "toml"} <= languages <= {*TRIALS, "text", "json", "yaml", "csv", "xml"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_in_running_text_exist(page):
    for text in re.findall(r"(?<!`)`simbench\s+([a-z][^`]*)`", page.read_text(encoding="utf-8")):
        command, words = COMMANDS, text.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", text)) <= {*known, "--help"}, text
        for part in re.findall(r"^bench .*--only ([a-z-]+)", text):
            with pytest.raises(InputError, match="seeds must be"):  # and not "unknown part"
                simbench.benchmark([part], seeds=0)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "simbench rum subretinal-injection", "no command rum"),
        ("sh", "simbench run subretinal-injection \\\n --sed 3", "No such option"),
        ("sh", "simbench run subretinal-injecton --rig my.toml", "unknown scenario"),
        ("sh", "simbench serve subretinal-injection --set task.volume=3 &", "volume_ul"),
        ("sh", "simbench render porcine-retina --rig sim-5d --out x", "unknown rig"),
        ("sh", "simbench campaign vessel-avoidance --episodes 2 --sweep x=1,2 --out x", "unknown"),
        ("python", "import simbench\nif 0: simbench.run('x', sead=1)", "sead"),
        ("python", "import simbench\nsimbench.run('subretinal-injection').metric", "metric"),
        ("python", "import simbench\nclass A(simbench.Controller):\n def step(s, o): o.x", "'x'"),
        ("toml", 'extends = "porcine-retina"\n[motion]\nbreath_um = 4', "breath_um"),
        ("toml", "[robot]\nspeed_mm_s = -1", "speed_mm_s must be"),
    ],
)
def test_a_wrong_example_fails(reader, language, text, complaint):
    with pytest.raises(Exception, match=complaint):
        TRIALS[language](Example(ROOT, 1, language, text))
