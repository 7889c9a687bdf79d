"""Results as JUnit XML, which every CI server can show."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from msgspec import Struct

from headwater.errors import error

# XML 1.0 has no way to write these, not even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(Struct, frozen=True):
    """One result. JUnit knows no warnings, so one is a pass with output."""

    name: str
    group: str
    seconds: float = 0.0
    failure: str | None = None
    warning: str | None = None


def write_junit(path: Path, suite: str, cases: Sequence[Case]) -> None:
    """Write the cases as one suite, making the file's folder if need be."""
    totals = {
        "tests": str(len(cases)),
        "failures": str(sum(case.failure is not None for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    parent = SubElement(root, "testsuite", {"name": _writable(suite), **totals})
    parent.extend(_element(case) for case in cases)
    indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as failure:
        raise error(f"cannot write {path}: {failure.strerror}", hint="give --junit another path") from None


def _element(case: Case) -> Element:
    element = Element(
        "testcase",
        name=_writable(case.name),
        classname=_writable(case.group),
        time=f"{case.seconds:.3f}",
    )
    if case.failure is not None:
        text = _writable(case.failure)
        SubElement(element, "failure", message=text.partition("\n")[0]).text = text
    if case.warning is not None:
        SubElement(element, "system-out").text = _writable(case.warning)
    return element


def _writable(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)
