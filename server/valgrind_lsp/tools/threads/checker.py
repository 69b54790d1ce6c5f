"""What checkers of threads share: which programs they can judge, and which races are real."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Shape
from valgrind_lsp.model.notes import (
    CannotJudgeRaces,
    OtherSchedulesUnchecked,
    SynchronisationUnseen,
)
from valgrind_lsp.model.report import Detail, Error
from valgrind_lsp.model.stack import Location, Stack
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.syntax import syntax_of, text_of
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.memcheck.causes.pointer_uses import mentions
from valgrind_lsp.tools.tool import Program, Tool

NO_TOOL_CAN = "None of our tools can."

_FENCES = re.compile(r"\b(\w*atomic_thread_fence|__sync_synchronize)\s*\(")
# These synchronise through atomic instructions and futexes, which neither tool understands.
_ATOMICS = re.compile(
    r"\b(_Atomic|atomic(_\w+)?\s*[<(]|atomic_\w+|__atomic_\w+|__sync_\w+"
    r"|(future|promise|packaged_task|counting_semaphore)\s*<|async\s*\(|binary_semaphore"
    r"|std::(latch|barrier|atomic|stop_token))"
)
_DIRECTIVE = re.compile(r"(?i)(pragma\s+|\$)omp\b.*")
_RUNTIME = re.compile(r"/(libc|libpthread|ld-linux[^/]*|libgomp|libomp)[-.\d]*\.so|vgpreload_")
# Parts of glibc that lock by means which Valgrind cannot see.
_SELF_LOCKING = re.compile(
    r"_*(GI_+)?(IO_(?!str_|default_xsputn|vsn?printf|vsprintf)|buffered_vf|v?f?printf(_chk)?(@|$)|puts|fputs|fputc"
    r"|putc|fwrite|fflush|pthread_|nptl_|dl_|allocate_stack|get_cached_stack|start_thread"
    r"|cxa_guard|tz|sem_|new_sem|exit|run_exit)"
)
_ONE_THREAD_DOES = re.compile(r"std::_Sp_counted_base<|pthread_once|__cxa_guard_")


def initialises_local_static(location: Location, text: str) -> bool:
    if source_language(location.path) is Language.C or "static" not in line_at(text, location.line):
        return False
    syntax = syntax_of(location.path, text)
    return syntax is not None and any(
        map(_is_initialised_at_run_time, syntax.nodes_on(location.line))
    )


def reads_only_settled_statics(location: Location, text: str) -> bool:
    """Whether all the static data that the line can read is written only by its initialiser."""
    syntax = syntax_of(location.path, text)
    if syntax is None or source_language(location.path) is Language.C or "mutable" in text:
        return False
    names = [n for n in syntax.nodes_on(location.line) if n.type in ("identifier", "this")]
    shared = [name for name in names if not _is_private_or_called(name)]
    return bool(shared) and all(map(_is_settled, shared))


def _is_private_or_called(name: Node) -> bool:
    if name.parent and name.parent.type == "call_expression":
        return not text_of(name).isupper()  # A macro may read anything.
    variable = code.variable_of(name)
    return variable is not None and variable.is_local and _is_number(variable)


def _is_number(variable: code.Variable) -> bool:
    return code.has_built_in_type(variable.declaration) and not variable.shape


def _is_settled(name: Node) -> bool:
    variable = code.variable_of(name)
    if variable is None or not _is_initialised_at_run_time(variable.declaration):
        return False
    if "const" in map(text_of, variable.declaration.children):
        return variable.shape in ("", "[]")
    uses = mentions(name, variable.declaration.parent or variable.declaration)
    return _is_number(variable) and all(map(_only_reads, uses))


def _only_reads(use: Node) -> bool:
    """Anything that could bind a reference to it counts as a write."""
    use = code.dressed(use)
    if (parent := use.parent) is None:
        return False
    match parent.type:
        case "return_statement":
            function = code.enclosing(parent, *code.FUNCTIONS)
            heading = text_of(function).partition("{")[0] if function else "&"
            return not re.search("&|decltype", re.sub(r"\(.*\)", "", heading))
        case "init_declarator":
            return parent.children[0].type == "identifier"
        case "assignment_expression":
            return parent.children[0] != use
        case "binary_expression":
            return code.operator_of(parent) != ">>" or parent.children[0] == use
        case "argument_list":
            return parent.parent is not None and code.called(parent.parent).endswith("printf")
    return parent.type in ("unary_expression", "subscript_argument_list", "if_statement")


def _is_initialised_at_run_time(node: Node) -> bool:
    is_local = node.parent is not None and node.parent.type == "compound_statement"
    if node.type != "declaration" or not is_local or "static" not in map(text_of, node.children):
        return False
    has_type = node.child_by_field_name("type") is not None
    return (has_type and not code.has_built_in_type(node)) or "(" in text_of(node)


class ThreadChecker(Tool):
    role = "threads"
    activity = "Checking threads of"
    blind_spot = OtherSchedulesUnchecked()

    def cannot_judge_races(self, program: Program) -> CannotJudgeRaces | None:
        if locks := program.binary.futex_locks:
            return SynchronisationUnseen(self.name, f"{locks}'s locks", NO_TOOL_CAN)
        if program.binary.is_rust:
            return SynchronisationUnseen(self.name, "Rust's atomics", NO_TOOL_CAN)
        if program.binary.uses_openmp and not self.understands_openmp:
            return SynchronisationUnseen(self.name, "OpenMP", "The tool `helgrind` can.")
        if uses_atomics(program):
            advice = NO_TOOL_CAN if uses_fences(program) else "The tool `tsan` can: `--tool tsan`."
            return SynchronisationUnseen(self.name, "atomics or futures", advice)
        return None


def uses_fences(program: Program) -> bool:
    return any(_FENCES.search(without_comments(text)) for text in program.texts.values())


def uses_atomics(program: Program) -> bool:
    code = (_DIRECTIVE.sub("", without_comments(text)) for text in program.texts.values())
    return any(map(_ATOMICS.search, code))


def is_inside_runtime(stack: Stack) -> bool:
    """Whether an access is the C library's own business, such as `printf` filling its buffer.

    Valgrind ships suppressions for these, but some builds miss newer versions of glibc.
    """
    for frame in stack:
        function = frame.function or ""
        in_glibc = frame.path is not None and not frame.path.is_absolute()
        if not (frame.is_valgrind or in_glibc or _RUNTIME.search(frame.object or "")):
            return False
        if function.startswith("start_thread") and frame is not stack[0]:
            return False
        if _SELF_LOCKING.match(function):
            return True
    return False


def is_ordered_by_library(write: Stack, scope: Scope) -> bool:
    """Whether the language makes this write safe, by atomics that Valgrind cannot see.

    The last owner of a `shared_ptr` destroys its object, and one thread initialises a local
    static or runs `call_once`.
    """
    for frame in write:
        if _ONE_THREAD_DOES.search(frame.function or ""):
            return True
        if not (frame.location and scope.ownership.owns(frame)):
            continue
        text = scope.texts.get(frame.location.path)
        if text and initialises_local_static(frame.location, text):
            return True
    return False


@dataclass(frozen=True, slots=True)
class Access:
    """One side of a race."""

    thread: str  # In words, as in "thread 2".
    writes: bool
    stack: Stack
    locks: str | None = None

    @property
    def shape(self) -> Shape:
        return Shape.WRITE if self.writes else Shape.READ

    def in_words(self, what: str) -> str:
        holding = f" holding {self.locks}" if self.locks else ""
        return f"{self.thread} {'writes' if self.writes else 'reads'} {what}{holding}"


def sides_to_mark(
    accesses: Sequence[Access], scope: Scope
) -> Iterator[tuple[Access, str, list[Detail]]]:
    """Each with the race as seen from there, and pointers to the other sides. Writes come first."""
    ordered = sorted(accesses, key=lambda access: not access.writes)
    is_one_line = len({scope.ownership.location(access.stack) for access in accesses}) == 1
    for this in ordered[:1] if is_one_line else ordered:
        others = [each for each in ordered if each is not this]
        clauses = [this.in_words("it here"), *(each.in_words("it") for each in others)]
        pointers = [Detail(each.in_words("it here"), each.stack) for each in others if each.stack]
        yield this, ", while ".join(clauses), pointers


def retold(error: Error, words_by_pattern: Mapping[str, str]) -> tuple[Detail, ...]:
    """The stacks whose sentences match, under our words for them."""
    return tuple(
        Detail(words, detail.stack)
        for detail in error.details
        for pattern, words in words_by_pattern.items()
        if detail.stack and re.search(pattern, detail.text)
    )
