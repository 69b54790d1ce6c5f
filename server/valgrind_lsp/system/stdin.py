"""The program's standard input."""

import os
import select
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.problem import Problem

InputSource = Path | int | None  # A file, a descriptor of ours to pass on, or nothing.


@dataclass(frozen=True, slots=True)
class Input:
    descriptor: int
    start: int | None  # Where to rewind to for a second run; None for a pipe or terminal.
    is_empty: bool = False
    is_silent: bool = False  # It gives nothing, and never ends.

    @property
    def can_be_read_again(self) -> bool:
        return self.start is not None or self.is_silent

    @property
    def is_terminal(self) -> bool:
        return os.isatty(self.descriptor)

    @property
    def was_wanted_in_vain(self) -> bool:
        # A read of an empty file returns nothing, but still sets its access time.
        return self.is_empty and os.fstat(self.descriptor).st_atime > 0

    def rewind(self) -> bool:
        if self.start is not None:
            os.lseek(self.descriptor, self.start, os.SEEK_SET)
        return self.can_be_read_again


@contextmanager
def open_input(source: InputSource) -> Iterator[Input]:
    if isinstance(source, int) and not _has_nothing(source):
        yield _input(source)
        return
    if isinstance(source, Path):
        try:
            descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)  # Opening a FIFO can block.
        except OSError as error:
            raise Problem(f"Cannot read the input file {source}: {error.strerror}.") from None
        os.set_blocking(descriptor, True)
        opened = _input(descriptor)
    else:
        opened = Input(os.memfd_create("no-input"), start=0, is_empty=True)
        os.utime(opened.descriptor, (0, 0))
    try:
        yield opened
    finally:
        os.close(opened.descriptor)


@contextmanager
def silent_input() -> Iterator[Input]:
    """For a server, which may quit at the end of its input."""
    reader, writer = os.pipe()
    try:
        yield Input(reader, None, is_silent=True)
    finally:
        os.close(reader)
        os.close(writer)


def _input(descriptor: int) -> Input:
    is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    return Input(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR) if is_file else None)


def _has_nothing(descriptor: int) -> bool:
    """Whether it is `/dev/null`, or a pipe that was closed with nothing in it."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    if any(events in (select.POLLHUP, select.POLLNVAL) for _, events in poll.poll(0)):
        return True
    return os.path.samestat(os.fstat(descriptor), Path(os.devnull).stat())


@contextmanager
def rewinding(source: InputSource) -> Iterator[None]:
    """Afterwards, a file that we pass on can be read again from the same place."""
    passed_on = _input(source) if isinstance(source, int) and not _has_nothing(source) else None
    yield
    if passed_on:
        passed_on.rewind()
