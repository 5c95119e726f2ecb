"""JUnit XML, for CI servers. Nothing is ever marked as skipped, since they count that as green."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from simbench.bench.result import Result, Verdict

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTS = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error"}


class Case(NamedTuple):
    name: str
    verdict: Verdict
    message: str  # shown unless it passed
    details: str = ""


class Suite(NamedTuple):
    name: str
    wall_s: float
    properties: Mapping[str, Any]
    cases: list[Case]


def verdict_case(verdict: Verdict, reasons: list[str]) -> Case:
    return Case("verdict", verdict, f"{verdict}: {' '.join(reasons)}")


def run_suite(result: Result, allow_unqualified: bool = False) -> Suite:
    """A test case for the verdict, for being qualified, and for each limit."""
    admitted = result.qualified or allow_unqualified
    cases = [
        verdict_case(result.verdict, result.reasons),
        Case("qualified", "pass" if admitted else "fail", " ".join(result.notes)),
        *(
            Case(
                f"{check.metric} {check.bound}", "pass" if check.passed else "fail", check.complaint
            )
            for check in result.limits
        ),
    ]
    names = ("seed", "verdict", "outcome", "qualified", "repeatable")
    return Suite(result.scenario, result.wall_s, {n: getattr(result, n) for n in names}, cases)


def write_junit(result: Result, path: Path, allow_unqualified: bool = False) -> None:
    write_suites([run_suite(result, allow_unqualified)], path)


def write_suites(suites: Iterable[Suite], path: Path) -> None:
    root = ElementTree.Element("testsuites")
    for suite in suites:
        group = ElementTree.SubElement(
            root, "testsuite", name=suite.name, time=f"{suite.wall_s:.3f}"
        )
        properties = ElementTree.SubElement(group, "properties")
        for name, value in suite.properties.items():
            ElementTree.SubElement(properties, "property", name=name, value=str(value).lower())
        for case in suite.cases:
            element = ElementTree.SubElement(
                group, "testcase", classname=suite.name, name=case.name
            )
            if case.verdict != "pass":
                kind = "failure" if case.verdict == "fail" else "error"
                ElementTree.SubElement(element, kind, message=case.message).text = case.details
    for element in (root, *root):
        for attribute, query in _COUNTS.items():
            element.set(attribute, str(len(element.findall(query))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("?", text)}\n', "utf-8")
