"""Fork a supervisor for each command, which ends every process under it with the command.

Each request on standard input brings a socket, the lifeline. The command comes over it, and the
supervisor's id and the command's status go back. If the server closes its end, or is killed, the
supervisor stops the command. A fork can also make a namespace, or try the guard.

Invariant: imports only the standard library, and little of that, as every check waits for it.
"""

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
from valgrind_lsp.system.sandbox import calls, kernel
from valgrind_lsp.system.sandbox.guard import Guard, Keeper, Witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

GRACE_SECONDS = 3.0  # Valgrind writes its leak report or profile on SIGTERM.
MAX_OPEN_FILES = 1 << 19  # Valgrind fails to start under a limit near 10^9.

_LIFELINE = 0
_STOPS = {signal.SIGTERM, signal.SIGINT}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ASK_PERSONALITY, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x40000
_libc = ctypes.CDLL(None)


class Tree:
    """The command's process and all its descendants, which become ours when orphaned."""

    def __init__(self, leader: int, wakeup: int, guards: dict[int, Guard]) -> None:
        self._leader, self._wakeup = leader, wakeup
        self._guards = guards  # By the descriptor on which calls wait.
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
            for descriptor in (*watched, *self._guards):
                poll.register(descriptor, select.POLLIN)
            milliseconds = None if remaining is None else remaining * 1000
            ready = dict(poll.poll(milliseconds))
            for listener in ready.keys() & self._guards.keys():
                if ready[listener] & select.POLLIN:
                    self._guards[listener].answer(listener)
                else:  # No process is left that could call.
                    del self._guards[listener]
            signals = os.read(self._wakeup, 4096) if self._wakeup in ready else b""
            if lifeline is not None and (lifeline in ready or set(signals) & _STOPS):
                return False
        return True

    def send(self, signum: int) -> None:
        """Twice over, as a compiler may start its linker while we look for processes."""
        told: list[int] = []
        for _ in range(2):
            for pid in [each for each in _descendants(os.getpid()) if each not in told]:
                told.append(pid)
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


def _receive(descriptor: int) -> tuple[bytes, list[int]]:
    """A byte and its descriptors. Both are empty if the other end was closed."""
    channel = _socket.socket(fileno=descriptor)
    byte, attached, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(64), _socket.MSG_CMSG_CLOEXEC)
    channel.detach()
    return byte, [each for _, _, data in attached for each in memoryview(data).cast("i")]


def _send(descriptor: int, descriptors: list[int]) -> None:
    channel = _socket.socket(fileno=descriptor)
    attached = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    channel.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, attached)])
    channel.detach()


def _fork(guard: Guard | None) -> tuple[int, dict[int, Guard]]:
    """With a guard, the child's calls wait for it, on the descriptor that the parent gets."""
    if guard is None:
        return os.fork(), {}
    ours, theirs = _socket.socketpair()
    if (child := os.fork()) == 0:
        _send(theirs.fileno(), [calls.intercept(guard.effects)])
        return 0, {}
    theirs.close()
    return child, dict.fromkeys(_receive(ours.fileno())[1], guard)


def _become(
    streams: list[int],
    words: list[bytes],
    cwd: bytes,
    env: dict[bytes, bytes],
    niceness: int,
    has_fixed_addresses: bool,
    landlock: list[bytes] | None,
) -> None:
    try:
        for standard, stream in enumerate(streams):
            os.dup2(stream, standard)
        if landlock is not None:
            kernel.allow_writes_only_below(landlock)
        os.chdir(cwd)
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.setpgid(0, 0)  # So that the program's `kill(0, ...)` spares us.
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.nice(niceness)
        _lower_limit(resource.RLIMIT_NOFILE, MAX_OPEN_FILES)
        if has_fixed_addresses:
            _libc.personality(_libc.personality(_ASK_PERSONALITY) | _ADDR_NO_RANDOMIZE)
        os.execvpe(words[0], words, env)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        os.write(2, b"cannot run %b: %b\n" % (words[0], os.fsencode(str(cause))))
    finally:
        os._exit(127)


def _try_the_guard() -> bool:
    """Whether a guard can read a path here, and let its call go on."""
    child, guards = _fork(Keeper(b"/proc", [b"/proc"], b"/proc", [], [], [], [], []))
    if child == 0:
        os.close(os.open("/proc/self/comm", os.O_WRONLY))
        os._exit(0)
    ((listener, guard),) = guards.items()
    signal.alarm(int(GRACE_SECONDS))  # An old kernel takes no answer.
    guard.answer(listener)
    return os.waitpid(child, 0)[1] == 0


def _supervise(descriptors: list[int], orders: "Any") -> tuple[int, bool]:
    """The command's status, and whether processes outlived it."""
    # We hold the output's other end too. If the server is killed, `make` would else die of SIGPIPE
    # as it says that it deletes a half-made file, and never delete it.
    streams, _output, namespaces = descriptors[:3], descriptors[3], descriptors[4:]
    order, guarding, watching, linger_seconds, stop_signal = orders
    guard: Guard | None = (Witness if namespaces else Keeper)(*guarding) if guarding else None
    if watching:
        guard = guard or Guard(watching[0], [])
        guard.watch(*watching[1:])
    kernel.join(namespaces)
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _lower_limit(resource.RLIMIT_CORE, 0)  # Or a crash leaves `vgcore.PID` in the user's folder.
    wakeup, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    for signum in (signal.SIGCHLD, *_STOPS):
        signal.signal(signum, lambda *_: None)
    leader, guards = _fork(guard)
    if leader == 0:
        _become(streams, *order)

    tree = Tree(leader, wakeup, guards)
    has_exited = tree.wait(None, lifeline=_LIFELINE)
    has_lingered = has_exited and tree.wait(linger_seconds, lifeline=_LIFELINE)
    has_stragglers = has_lingered and not tree.empty
    if stop_signal and tree.status is None:
        os.kill(leader, stop_signal)
        tree.wait(GRACE_SECONDS)
    if not tree.empty:
        tree.send(signal.SIGTERM)
        tree.wait(GRACE_SECONDS)
    while not tree.empty:
        tree.send(signal.SIGKILL)
        tree.wait(0.1)
    if guard:
        guard.finish()
    return tree.status or 0, has_stragglers


def _do(job: bytes, descriptors: list[int]) -> None:
    """The jobs are named in `supervision.py`."""
    with open(_LIFELINE, "rb", closefd=False) as lifeline:
        order = marshal.load(lifeline)
    if job == b"s":
        os.write(_LIFELINE, os.getpid().to_bytes(4))
        os.write(_LIFELINE, marshal.dumps(_supervise(descriptors, order)))
        return
    try:
        if job == b"i":
            _send(_LIFELINE, kernel.isolate(*order))
        elif _try_the_guard():
            os.write(_LIFELINE, b"!")
    except (OSError, ValueError) as refusal:
        os.write(_LIFELINE, os.fsencode(str(refusal)))


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the forks.
    while (request := _receive(0))[0]:
        job, descriptors = request
        if descriptors and os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            os.dup2(descriptors[0], _LIFELINE)
            os.close(descriptors[0])
            try:
                _do(job, descriptors[1:])
            except (BrokenPipeError, EOFError):  # The server has gone.
                pass
            break
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


if __name__ == "__main__":
    main()
