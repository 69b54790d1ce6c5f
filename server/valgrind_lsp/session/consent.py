"""Whether a save may run the workspace's code. Only the user can say so."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Unanswered
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.system.sandbox.confinement import protection_in_words
from valgrind_lsp.workspace import answers

YES, NO = "Yes, run on save", "No, never here"
ALLOW_ACTION = "Valgrind: Run on save in this folder"
_VISIBLE_SECONDS = 15  # After this long, VS Code hides a question without answering it.


class Consent:
    def __init__(
        self, editor: Editor, settings: Callable[[], Settings], notifier: Notifier
    ) -> None:
        self._editor, self._settings, self._notifier = editor, settings, notifier
        self._questions: dict[Path, asyncio.Task[bool | None]] = {}
        self._asked_at = 0.0
        self._unsaved: dict[Path, bool] = {}  # Answers that could not be written to disk.

    def known(self, folder: Path) -> bool | None:
        if (setting := self._settings().run_on_save) != "ask":
            return setting == "always"
        return self._unsaved.get(folder, answers.recall(folder).run_on_save)

    async def given(self, folder: Path, *, automatic: bool) -> bool:
        if (known := self.known(folder)) is not None:
            return known
        question = self._questions.get(folder)
        # A dismissed question comes back at the next save, but not at every pause in typing.
        is_unseen = time.monotonic() - self._asked_at > _VISIBLE_SECONDS
        if question is None or (not automatic and (question.done() or is_unseen)):
            self._asked_at = time.monotonic()
            question = self._questions[folder] = asyncio.create_task(self._ask(folder))
        if question.done():
            return False
        return await asyncio.shield(question) is True

    def forget(self) -> None:
        self._questions.clear()
        self._unsaved.clear()

    def remember(self, folder: Path, *, allowed: bool) -> None:
        try:
            answer = msgspec.structs.replace(answers.recall(folder), run_on_save=allowed)
            answers.remember(folder, answer)
        except OSError as error:
            self._unsaved[folder] = allowed
            self._editor.log(f"The answer holds until you quit: {error}.", Severity.WARNING)
        self._notifier.answered()

    async def _ask(self, folder: Path) -> bool | None:
        question = f"Check {folder.name} with Valgrind each time you save?"
        risk = "This builds its code and really runs the program, so agree only if you trust it."
        protection = await protection_in_words()
        self._notifier.reset()
        self._notifier.problem(
            Unanswered(f"{question} Save again if the question is out of sight.")
        )
        self._editor.redraw()
        choice = await self._editor.ask(
            f"{question} {risk} {protection}",
            [YES, NO],
            otherwise=f'To check each save, choose the code action "{ALLOW_ACTION}". {risk}',
        )
        if choice not in (YES, NO):
            return None
        self.remember(folder, allowed=choice == YES)
        return choice == YES
