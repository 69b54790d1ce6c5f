"""Ask what only the user can settle, such as which program to run, without holding up the queue."""

from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.model.problem import Question
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.workspace import answers

MAX_CHOICES = 40
MAX_REMEMBERED = 50  # Answers on one topic.
TOLD, CHOOSE = "tests on save", "Run a program instead"


@dataclass
class Questions:
    editor: Editor
    scheduler: Scheduler
    _asked: set[tuple[object, ...]] = field(default_factory=set)

    def forget(self) -> None:
        self._asked.clear()

    def ask_then_restart(self, root: Path, question: Question, job: Job) -> Job | None:
        """Gives the job that waits for the answer. An automatic save does not repeat a question."""
        key = root, question.topic, *question.choices
        if job.automatic and key in self._asked:
            return None
        self._asked.add(key)
        self.scheduler.in_background(self._ask(root, question, then := job.restarted()))
        return then

    def ask_once(self, root: Path, question: Question, job: Job) -> None:
        """If it is dismissed, it comes back only after a restart."""
        if (root, question.topic, *question.choices) not in self._asked:
            self.ask_then_restart(root, question, job)

    def offer_another_choice(self, root: Path, question: Question, job: Job) -> None:
        """Say, once for a workspace, that saves run the tests."""
        if TOLD not in answers.recall(root).choices:
            answers.remember_choice(root, TOLD, [])
            self.scheduler.in_background(self._offer(root, question, job.restarted()))

    async def _offer(self, root: Path, question: Question, then: Job) -> None:
        if await self.editor.ask("Each save runs the tests that your edit reaches.", [CHOOSE]):
            await self._ask(root, question, then)

    async def _ask(self, root: Path, question: Question, then: Job) -> None:
        if question.is_open and self.editor.has_terminal:
            answer = await self.editor.ask_for_text(question.question, question.choices[0])
        else:
            answer = await self.editor.ask(question.question, question.choices[:MAX_CHOICES])
        if answer:
            given = [answer, *answers.recall(root).choices.get(question.topic, ())]
            answers.remember_choice(root, question.topic, given[:MAX_REMEMBERED])
            self.scheduler.queue.add(then)
        else:
            then.is_over.set()
