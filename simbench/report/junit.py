"""JUnit XML, for CI servers: a test case for the verdict and for each limit."""

import re
from pathlib import Path
from xml.etree import ElementTree

from simbench.bench.result import Result

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(result: Result, path: Path, allow_unqualified: bool = False) -> None:
    """Nothing is ever marked as skipped, since CI servers count a skip as green."""
    suite = ElementTree.Element("testsuite", name=result.scenario, time=f"{result.wall_s:.3f}")
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("seed", "verdict", "outcome", "qualified", "repeatable"):
        ElementTree.SubElement(
            properties, "property", name=name, value=str(getattr(result, name)).lower()
        )

    def case(name: str, passed: bool, message: str, kind: str = "failure") -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=result.scenario, name=name)
        if not passed:
            ElementTree.SubElement(element, kind, message=message)

    reasons = f"{result.verdict}: {' '.join(result.reasons)}"
    case(
        "verdict",
        result.verdict == "pass",
        reasons,
        "failure" if result.verdict == "fail" else "error",
    )
    case("qualified", result.qualified or allow_unqualified, " ".join(result.notes))
    for check in result.limits:
        case(f"{check.metric} {check.bound}", check.passed, check.complaint)
    for attribute, query in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
    ):
        suite.set(attribute, str(len(suite.findall(query))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("?", text)}\n', "utf-8")
