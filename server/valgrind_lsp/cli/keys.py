"""Check Now and Measure From Now in a terminal.

The program may be reading the keyboard, so the key is one that the terminal turns into a signal.
"""

import asyncio
import signal
import sys
import time
from collections.abc import Callable, Coroutine

from valgrind_lsp.cli.terminal import complain, console
from valgrind_lsp.engine.live.inquiry import Inquiry
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.output.text import print_result
from valgrind_lsp.views.presenter import ONE_SCREEN

HINT_SECONDS = 2
DOUBLE_PRESS_SECONDS = 0.6

_HINT = "Press Ctrl-\\ to check it now, twice to measure from now, or Ctrl-C to stop it"


class Keys:
    def __init__(self, show: Callable[[Step], None], make_way: Callable[[], None]) -> None:
        self._show, self._make_way = show, make_way
        self._inquiry: Inquiry | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._pressed = 0.0
        self._loop = asyncio.get_running_loop()
        self._loop.add_signal_handler(signal.SIGQUIT, self._on_key)
        self._loop.add_signal_handler(signal.SIGUSR1, lambda: self._start(self._measure))

    def attach(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        if sys.stderr.isatty():
            self._loop.call_later(HINT_SECONDS, self._hint, inquiry)

    def _hint(self, inquiry: Inquiry) -> None:
        if inquiry.can_answer:
            self._say(_HINT)

    def _on_key(self) -> None:
        before, self._pressed = self._pressed, time.monotonic()
        is_double = sys.stderr.isatty() and self._pressed - before < DOUBLE_PRESS_SECONDS
        self._start(self._measure if is_double else self._check)

    def _start(self, work: Callable[[Inquiry], Coroutine[object, object, None]]) -> None:
        async def guarded() -> None:
            try:
                if self._inquiry is None:
                    raise Problem("No program that can be asked is running.")
                await work(self._inquiry)
            except Problem as problem:
                self._make_way()
                complain(str(problem))

        self._tasks.add(task := asyncio.create_task(guarded()))
        task.add_done_callback(self._tasks.discard)

    async def _check(self, inquiry: Inquiry) -> None:
        result = await inquiry.check(self._say)
        self._make_way()
        print_result(console(sys.stderr), result, "Ir", None, ONE_SCREEN)

    async def _measure(self, inquiry: Inquiry) -> None:
        await inquiry.measure_from_now(self._say)
        self._say(f"Measuring {inquiry.name} from now")

    def _say(self, words: str) -> None:
        self._show(Step(words.removesuffix("."), may_prompt=True))
