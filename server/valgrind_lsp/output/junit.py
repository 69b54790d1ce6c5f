"""A result as JUnit XML: a `testcase` for each case, which its findings fail."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lxml import etree

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import CaseOutcome, Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.model.words import encodable
from valgrind_lsp.workspace.workspace import label

Element = etree._Element

_OUTSIDE = "(outside any case)"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(result: Result) -> bytes:
    root = etree.Element("testsuites", name=f"valgrind-lsp {' '.join(result.tools)}")
    suites: dict[str, Element] = {}
    for case, faults in _cases_of(result):
        if case.test not in suites:
            suites[case.test] = _child(root, "testsuite", name=case.test)
        element = _child(suites[case.test], "testcase", classname=case.test, name=case.name)
        if faults:
            failure = _child(element, "failure", type=faults[0].kind, message=faults[0].message)
            failure.text = _text("\n".join(line for f in faults for line in _lines(f, result)))
        elif case.status is CaseStatus.TIMED_OUT:
            _child(element, "error", message="It reached the time limit.")
        elif case.status is CaseStatus.SKIPPED:
            _child(element, "skipped")
    if problem := result.verdict.problem:  # Or a run with no verdict would look green.
        suite = _child(root, "testsuite", name="valgrind-lsp")
        verdict = _child(suite, "testcase", classname="valgrind-lsp", name="verdict")
        _child(verdict, "error", type=problem.code, message=problem.worded(FrontEnd.COMMAND_LINE))
    for element in (root, *root):
        for name, tag in _COUNTED.items():
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    return etree.tostring(root, xml_declaration=True, encoding="utf-8", pretty_print=True)


def _cases_of(result: Result) -> Iterator[tuple[CaseOutcome, Sequence[Finding]]]:
    """A finding that a baseline knows fails nothing."""
    faults = [f for f in result.findings if f.severity.fails_the_run and f.is_new is not False]
    program = result.run.target or result.tool
    if result.run.tests is None:
        if faults or not result.verdict.problem:
            yield CaseOutcome(program, program, CaseStatus.PASSED), faults
        return
    by_case, told = defaultdict(list), set[int]()
    for finding in faults:
        for name in finding.cases:
            by_case[name].append(finding)
    for case in result.run.tests.cases:
        own = [each for each in by_case[case.name] if case.test in (each.tests or [case.test])]
        told.update(map(id, own))
        yield case, own
    by_test = defaultdict(list)
    for finding in (each for each in faults if id(each) not in told):
        by_test[finding.tests[0] if finding.tests else program].append(finding)
    for test, others in by_test.items():
        yield CaseOutcome(test, _OUTSIDE, CaseStatus.PASSED), others


def _lines(finding: Finding, result: Result) -> Iterator[str]:
    def place(at: Location | None) -> str:
        return f"{label(at.path, result.root)}:{at.line}: " if at else ""

    yield f"{place(finding.location)}{finding.severity}: {finding.message} [{finding.kind}]"
    yield from (f"{place(each.location)}note: {each.message}" for each in finding.related)


def _child(parent: Element, tag: str, **attributes: str) -> Element:
    return etree.SubElement(parent, tag, {name: _text(each) for name, each in attributes.items()})


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", encodable(text))
