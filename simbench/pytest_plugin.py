"""Scenarios as tests. pytest loads this in every session, so simbench's work is imported late."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from simbench.bench.result import Result

_FOUND = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("simbench").addoption
    add("--simbench", action="store_true", help="Run each file that sets `scenario` as a test.")
    add(
        "--simbench-seed",
        action="append",
        type=int,
        metavar="N",
        help="Run those files on this seed. Repeatable.",
    )
    add(
        "--simbench-set",
        action="append",
        metavar="KEY=VALUE",
        help="Change a setting in every run. Repeatable.",
    )
    add(
        "--simbench-what-if",
        action="store_true",
        help="Charge each plug-in its declared budget, unchecked.",
    )
    add(
        "--simbench-allow-unqualified",
        action="store_true",
        help="Let a what-if or oracle run pass.",
    )
    add("--simbench-out", metavar="DIR", help="Write each run's report and record under DIR.")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.simbench_seed and not config.option.simbench:
        raise pytest.UsageError("--simbench-seed is for scenario files, and needs --simbench.")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Other tests would pass, with no scenario run. In `addopts`, or with --lf, none is fine."""
    config = session.config
    asked = "--simbench" in config.invocation_params.args and not config.getoption("lf", False)
    if asked and not (config.stash.get(_FOUND, False) or session.testsfailed):
        raise pytest.UsageError(
            f"--simbench found no file that sets `scenario` in: {' '.join(config.args)}"
        )


@pytest.fixture
def run_scenario(request: pytest.FixtureRequest) -> Callable[..., "Result"]:
    """`simbench.run`, which also fails the test unless the run is a qualified pass."""
    return lambda scenario, **options: _run(request.node, scenario, **options)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if parent.config.getoption("simbench") and file_path.suffix.lower() == ".py":
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from simbench.api.errors import InputError
        from simbench.bench.scenario_files import is_scenario_file

        try:
            if not is_scenario_file(self.path):
                return
        except InputError as error:
            raise self.CollectError(str(error)) from None
        self.config.stash[_FOUND] = True
        for seed in dict.fromkeys(self.config.getoption("simbench_seed") or [None]):
            name = "scenario" if seed is None else f"scenario[{seed}]"
            yield ScenarioItem.from_parent(self, name=name, seed=seed)


class ScenarioItem(pytest.Item):
    def __init__(self, *, seed: int | None, **node: Any) -> None:
        super().__init__(**node)
        self.seed = seed

    def runtest(self) -> None:
        _run(self, self.path, seed=self.seed)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.stem} {self.name}"


def _run(test: pytest.Item, scenario: Any, **options: Any) -> "Result":
    from simbench.api.errors import SimbenchError
    from simbench.tools.assignments import parse_changes
    from simbench.tools.run import run
    from simbench.tools.run_folder import new_run_folder

    chosen = test.config.option
    options = {
        "what_if": chosen.simbench_what_if,
        "allow_unqualified": chosen.simbench_allow_unqualified,
    } | options
    try:
        changes = parse_changes(chosen.simbench_set)
        options["settings"] = {**changes, **(options.get("settings") or {})}
        if chosen.simbench_out and "out" not in options:
            home = test.config.invocation_params.dir / chosen.simbench_out
            with new_run_folder(test.path.stem, home) as options["out"]:
                result = run(scenario, **options)
        else:
            result = run(scenario, **options)
        for check in result.limits:
            test.user_properties.append((f"margin of {check.metric} {check.bound}", check.margin))
        result.require_pass(options["allow_unqualified"])
    except SimbenchError as error:
        complaint = f"error: {error}"
    except AssertionError as error:
        report = f"\nReport: {Path(options['out'], 'report.html')}" if options.get("out") else ""
        complaint = f"{error}{report}"
    else:
        return result
    pytest.fail(complaint, pytrace=False)
