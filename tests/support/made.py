"""The engine's values, for tables that run nothing."""

from dataclasses import replace
from pathlib import Path

from valgrind_lsp.engine.history import Entry
from valgrind_lsp.model import case as cases
from valgrind_lsp.model.finding import AMOUNT, Finding, Severity, sentence
from valgrind_lsp.model.result import CaseOutcome, Result, Run, Verdict
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.suites import Graded

ROOT = Path("/project")
SOURCE = ROOT / "a.c"


def case(name, *args, is_test=True, is_chosen=True, helpers=(), program=None, **properties):
    built = cases.Built(ROOT / (program or name), args=args)
    test = cases.Test(name, (str(built.program), *args), ROOT, **properties) if is_test else None
    return cases.Case(name, built, ROOT, test, is_chosen, fixtures=frozenset(helpers))


def members(test, names, *args, **properties):
    """The GoogleTest cases of one test."""
    whole = case(test, *args, program="unit", **properties)
    whole = replace(whole, framework="GoogleTest", members_in_all=len(names))
    return [replace(whole, member=cases.Member(name)) for name in names]


def batch(name, **how):
    return Batch.of(case(name, **how))


def finding(line=1, kind="Leak_DefinitelyLost", size=4):
    wording, at = f"Leaks {AMOUNT}", Location(SOURCE, line)
    message = sentence(wording, 1, size, ())
    return Finding(
        f"{kind}{line}", kind, Severity.ERROR, message, at, None, (), bytes=size, wording=wording
    )


def result(*findings, problem=None, text="int a;\n"):
    verdict = Verdict.prevented_by(problem) if problem else Verdict()
    return Result(Run("memcheck", ROOT, texts={SOURCE: text}), verdict).with_findings(findings)


def entry(of, outcome=None, recipe="same", **facts):
    names = tuple(each.name for each in of.cases)
    outcomes = {each.id: CaseOutcome(each.name, each.title, CaseStatus.PASSED) for each in of.cases}
    graded = Graded(of.name, names, outcome or result(), cases.Grade.PASSED, True, (), outcomes)
    return Entry("memcheck", of.ids, graded, recipe, **facts)
