"""Run a command, and end every process under it when it exits or when a socket closes.

The socket is standard input, and the command comes over it from `supervision.py`. The server holds
the other end, so the kernel closes it even if the server is killed.

Invariant: imports only the standard library, and little of that, as it starts before every command.
"""

# ruff: noqa: SIM105, PTH123, PTH208 (contextlib and pathlib are slow to import)
import _signal as signal  # type: ignore[import-not-found]  # Without the slow enumerations.
import _socket
import ctypes
import marshal
import os
import resource
import select
import sys
import time

sys.path.append(__file__.rsplit("/", 3)[0])  # Python is started without its site folders.
from valgrind_lsp.system import sandbox

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from valgrind_lsp.system.confinement import Rules

GRACE_SECONDS = 3.0  # Valgrind writes its leak report or profile on SIGTERM.
LINGER_SECONDS = 3.0  # A forked child may finish just after its parent; a daemon never does.
MAX_OPEN_FILES = 1 << 19  # Valgrind fails to start under a limit near 10^9.

_LIFELINE = 0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


class Tree:
    """The command's process and all its descendants, which become ours when orphaned."""

    def __init__(self, leader: int, wakeup: int) -> None:
        self._leader, self._wakeup = leader, wakeup
        self.status: int | None = None
        self.empty = False

    def wait(self, seconds: float | None, *, lifeline: int | None = None) -> bool:
        """Wait for the whole tree, or with no limit for the leader. False if told to stop."""
        deadline = time.monotonic() + (seconds or 0)
        watched = [self._wakeup] if lifeline is None else [self._wakeup, lifeline]
        while self._reap() and (seconds is not None or self.status is None):
            remaining = None if seconds is None else deadline - time.monotonic()
            if remaining is not None and remaining <= 0:
                break
            poll = select.poll()
            for descriptor in watched:
                poll.register(descriptor, select.POLLIN)
            milliseconds = None if remaining is None else remaining * 1000
            ready = [descriptor for descriptor, _ in poll.poll(milliseconds)]
            signals = os.read(self._wakeup, 4096) if self._wakeup in ready else b""
            if lifeline is not None and (lifeline in ready or signal.SIGTERM in signals):
                return False
        return True

    def send(self, signum: int) -> None:
        for pid in _descendants(os.getpid()):
            try:
                os.kill(pid, signum)
            except OSError:
                pass

    def _reap(self) -> bool:
        """Reap the children that have exited. True while any process is left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._leader:
                    self.status = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            self.empty = True
        return not self.empty


def _descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = [root]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def _lower_limit(limit: int, most: int) -> None:
    soft, hard = (most if n < 0 else min(n, most) for n in resource.getrlimit(limit))
    resource.setrlimit(limit, (soft, hard))


def _receive_streams() -> list[int]:
    """Empty if the server had no command after all."""
    lifeline = _socket.socket(fileno=_LIFELINE)
    _, attached, _, _ = lifeline.recvmsg(1, _socket.CMSG_SPACE(64), _socket.MSG_CMSG_CLOEXEC)
    lifeline.detach()
    return [descriptor for _, _, data in attached for descriptor in memoryview(data).cast("i")]


def _become(
    streams: list[int],
    words: list[bytes],
    cwd: bytes,
    env: dict[bytes, bytes],
    niceness: int,
    max_file_bytes: int,
    rules: "Rules | None",
) -> None:
    try:
        for standard, stream in enumerate(streams):
            os.dup2(stream, standard)
        if rules:
            mounts, writable = rules
            if mounts:
                sandbox.make_private(*mounts)
            sandbox.allow_writes_only_below(writable)
        os.chdir(cwd)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.setpgid(0, 0)  # So that the program's `kill(0, ...)` spares us.
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.nice(niceness)
        _lower_limit(resource.RLIMIT_NOFILE, MAX_OPEN_FILES)
        if max_file_bytes:
            _lower_limit(resource.RLIMIT_FSIZE, max_file_bytes)
        os.execvpe(words[0], words, env)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        os.write(2, b"cannot run %b: %b\n" % (words[0], os.fsencode(str(cause))))
    finally:
        os._exit(127)


def _say_that_some_are_left() -> None:
    try:
        os.write(_LIFELINE, b"!")
    except OSError:  # The server has gone.
        pass


def main() -> int:
    if not (streams := _receive_streams()):
        return 0
    with open(_LIFELINE, "rb", closefd=False) as lifeline:
        order, interrupts = marshal.load(lifeline)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _lower_limit(resource.RLIMIT_CORE, 0)  # Or a crash leaves `vgcore.PID` in the user's folder.
    wakeup, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    for signum in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(signum, lambda *_: None)
    if (leader := os.fork()) == 0:
        _become(streams, *order)

    tree = Tree(leader, wakeup)
    has_exited = tree.wait(None, lifeline=_LIFELINE)
    if has_exited and tree.wait(LINGER_SECONDS, lifeline=_LIFELINE) and not tree.empty:
        _say_that_some_are_left()
    if interrupts and tree.status is None:
        os.kill(leader, signal.SIGINT)
        tree.wait(GRACE_SECONDS)
    if not tree.empty:
        tree.send(signal.SIGTERM)
        tree.wait(GRACE_SECONDS)
    while not tree.empty:
        tree.send(signal.SIGKILL)
        tree.wait(0.1)

    status = tree.status or 0
    if status < 0:  # Die as the command did, so that the server sees the signal.
        try:
            signal.signal(-status, signal.SIG_DFL)
        except OSError:
            pass
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    os._exit(main())
