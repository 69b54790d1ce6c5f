"""Ask what only the user can settle, once, without holding up the queue."""

import msgspec

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Question, Routine
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.jobs import Jobs
from valgrind_lsp.session.queue import Job
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.workspace import Workspace

MAX_CHOICES = 40
MAX_REMEMBERED = 50  # For one topic.


class Questions:
    def __init__(self, editor: Editor, jobs: Jobs) -> None:
        self._editor, self._jobs = editor, jobs
        self._asked: set[tuple[object, ...]] = set()

    def forget(self) -> None:
        self._asked.clear()

    def put(self, workspace: Workspace, question: Question, job: Job) -> Routine:
        """The job ends with the problem that this gives, and starts again after an answer."""
        key = workspace.root, question.topic, *question.choices
        if not (job.automatic and key in self._asked):
            self._asked.add(key)
            again = Job(job.work, dict(job.saves), job.automatic, folders=job.folders)
            self._jobs.in_background(self._ask(workspace, question, again))
        return Routine(question.message)

    async def _ask(self, workspace: Workspace, question: Question, again: Job) -> None:
        editor = self._editor
        if question.is_open and editor.has_terminal:
            answer = await editor.ask_for_text(question.question, question.choices[0])
        else:
            answer = await editor.ask(question.question, question.choices[:MAX_CHOICES])
        if not answer:
            if question.is_open and not again.automatic:
                editor.tell(question.message, Severity.WARNING)
            return
        known = answers.recall(workspace.root)
        given = [answer, *known.choices.get(question.topic, ())][:MAX_REMEMBERED]
        choices = known.choices | {question.topic: given}
        answers.remember(workspace.root, msgspec.structs.replace(known, choices=choices))
        queue = self._jobs.queue
        (queue.add_save if again.saves else queue.add)(again)
