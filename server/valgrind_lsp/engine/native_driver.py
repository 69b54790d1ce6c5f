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


def _is_overdue(child: int, started: float, limit: float) -> bool:
    """One that computes may wait long for a busy processor, so only its own time counts."""
    try:
        with open(f"/proc/{child}/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
    except OSError:
        fields = []
    if fields[:1] == [b"R"]:  # Its timer does not count its time in the kernel, which this does.
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") > 20 * limit
    return time.monotonic() - started > 2 * limit


def main() -> None:
    commands, jobs, limit, patience = marshal.load(sys.stdin.buffer)
    waiting, running = list(enumerate(commands))[::-1], dict[int, tuple[int, float]]()
    deadline = time.monotonic() + patience

    def end_the_overdue(*_: object) -> None:
        for child, (_row, started) in list(running.items()):
            if _is_overdue(child, started, limit):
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
            code = os.waitstatus_to_exitcode(status)
            # The timer counts whole ticks, so on a busy machine it runs ahead of the usage.
            user = max(usage.ru_utime, limit if -code == signal.SIGVTALRM else 0)
            took = time.monotonic() - started, user, usage.ru_stime
            was_stopped = -code in (signal.SIGKILL, signal.SIGVTALRM)
            os.write(1, b"%d %f %f %f %d %d\n" % (row, *took, code, was_stopped))


if __name__ == "__main__":
    main()
