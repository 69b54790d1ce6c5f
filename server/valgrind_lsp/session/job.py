"""The two kinds of queued work: the check after a save, and a command of the user's."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from valgrind_lsp.model.events import Event, Listener
from valgrind_lsp.run.confinement import Confinement
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.target import Identity


class Job(ABC):
    def __init__(self, root: Path | None, confinement: Confinement | None) -> None:
        self.root = root  # Of the workspace that it works in, once that is known.
        self.cancelled = False
        self.is_superseded = False  # A newer save cancelled it, and the user did not.
        self.cleanups = ExitStack()  # These run when it ends.
        self._listeners: list[Listener] = []
        listeners = self._listeners  # A closure over `self` would make a reference cycle.

        def tell(event: Event) -> None:
            for listener in listeners:
                listener(event)

        self.runner = Runner(tell, confinement)

    @abstractmethod
    async def run(self) -> str:
        """Do the work, and return its outcome in one line."""

    @abstractmethod
    def restarted(self) -> "Job":
        """A new job for the same work."""

    def cancel(self) -> None:
        self.cancelled, self.is_superseded = True, False
        self.runner.cancel()

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)


class CommandJob(Job):
    def __init__(self, work: Callable[[Job], Awaitable[str]], root: Path) -> None:
        super().__init__(root, confinement=None)
        self._work = work

    def __str__(self) -> str:
        return f"a command in {self.root}"

    async def run(self) -> str:
        return await self._work(self)

    def restarted(self) -> "CommandJob":
        assert self.root
        return CommandJob(self._work, self.root)


class SaveJob(Job):
    """Whatever it runs is confined, and cannot write to the `protected` folders."""

    def __init__(
        self,
        check: Callable[["SaveJob"], Awaitable[str]],
        files: Sequence[Path],
        protected: tuple[Path, ...],
        *,
        automatic: bool,
    ) -> None:
        super().__init__(None, Confinement(protected))
        self._check, self._protected = check, protected
        self.files = list(files)
        self.automatic = automatic  # The editor saved by itself, so we raise no pop-up.
        self.running_target: Identity | None = None
        self.checked: set[Identity] = set()
        # Files of an earlier save that this one interrupted, and the target that was running.
        self.interrupted: dict[Path, Identity] = {}
        self.is_retry = False

    def __str__(self) -> str:
        return f"the check of {', '.join(map(str, self.files))}"

    async def run(self) -> str:
        try:
            return await self._check(self)
        finally:
            self.files, self.interrupted = [], {}  # They no longer wait for a check.

    def restarted(self) -> "SaveJob":
        return SaveJob(self._check, self.files, self._protected, automatic=self.automatic)

    def absorb(self, earlier: "SaveJob") -> None:
        self.files += [file for file in earlier.files if file not in self.files]
        self.interrupted |= earlier.interrupted
        self.automatic &= earlier.automatic

    def supersede(self) -> None:
        """Like `cancel`, but the user's own build command may finish."""
        self.cancelled = self.is_superseded = True
        self.runner.supersede()
