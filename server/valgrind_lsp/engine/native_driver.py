"""Run many commands natively, a few at a time, and print how long each took.

Starting each through a supervisor would cost more than most take.
A line has a command's row, its wall, user and system seconds, its status, and 1 if we stopped it.

Invariant: imports only the standard library, and little of that, as a mark waits for it.
"""

import _signal as signal  # type: ignore[import-not-found]  # Without the slow enumerations.
import marshal
import os
import sys
import time


def _start(row: int, words: list[str], cwd: str, env: dict[str, str | None], limit: float) -> int:
    if child := os.fork():
        return child
    try:
        os.setpgid(0, 0)
        os.chdir(cwd)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_VIRTUAL, limit)  # It goes on after `exec`.
        os.mkdir(own := f"{os.environ['TMPDIR']}/{row}")  # Cases may give their files one name.
        wanted = {**os.environ, "PWD": cwd, **env, "TMPDIR": own, "VALGRIND_LSP_ROW": str(row)}
        os.execve(words[0], words, {k: v for k, v in wanted.items() if v is not None})
    finally:
        os._exit(127)


def _end(child: int) -> None:
    """With all that it has started."""
    try:
        os.killpg(child, signal.SIGKILL)
    except OSError:
        pass


def _is_runnable(child: int) -> bool:
    try:
        with open(f"/proc/{child}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].startswith(b" R")
    except OSError:
        return False


def main() -> None:
    commands, jobs, limit, patience = marshal.load(sys.stdin.buffer)
    waiting, running = list(enumerate(commands))[::-1], dict[int, tuple[int, float]]()
    deadline = time.monotonic() + patience

    def end_the_overdue(*_: object) -> None:
        for child, (_row, started) in list(running.items()):
            # On a busy machine, one that computes needs longer to use up its limit.
            if time.monotonic() - started > (20 if _is_runnable(child) else 2) * limit:
                _end(child)

    signal.signal(signal.SIGALRM, end_the_overdue)
    signal.setitimer(signal.ITIMER_REAL, limit / 2, limit / 2)
    while running or (waiting and time.monotonic() < deadline):
        while waiting and len(running) < jobs and (now := time.monotonic()) < deadline:
            row, (words, cwd, env) = waiting.pop()
            running[_start(row, words, cwd, env, limit)] = row, now
        if running:
            child, status, usage = os.wait4(-1, 0)
            row, started = running.pop(child)
            _end(child)
            took = time.monotonic() - started, usage.ru_utime, usage.ru_stime
            code = os.waitstatus_to_exitcode(status)
            was_stopped = -code in (signal.SIGKILL, signal.SIGVTALRM)
            os.write(1, b"%d %f %f %f %d %d\n" % (row, *took, code, was_stopped))


if __name__ == "__main__":
    main()
