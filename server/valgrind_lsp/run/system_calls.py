"""How each process ended, which only `--trace-syscalls` tells: no report has it."""

import re
from dataclasses import dataclass, field

FLAG = "--trace-syscalls=yes"

# A call is printed in pieces, and the pieces of other processes may come between them.
SYSTEM_CALL = re.compile(
    rb"(?m)(SYSCALL\[|^ ?(-->|\[async\]|\[sync\]|\.\.\.)|^--\d+-- .*(Caught __NR_exit|really quit))"
    rb".*?(\n|(?===\d+==|--\d+--|vex \w+->IR))"
)

_CALL = re.compile(
    rb"SYSCALL\[(\d+),\d+\]\( *\d+\) (?:(?P<exec>sys_execve)|exit_group\( (?P<status>-?\d+)"
    rb"|(?P<wait>sys_wait4 \( -?\d+, 0x[1-9a-f]|sys_waitid))?"
)


@dataclass(slots=True)
class SystemCalls:
    """By process id."""

    is_traced: bool = False
    replaced: set[int] = field(default_factory=set)  # Their last call was `exec`.
    exit_codes: dict[int, int] = field(default_factory=dict)
    asked_for_a_status: set[int] = field(default_factory=set)  # Of a child, by `wait`.

    def take(self, log: bytes) -> None:
        for call in _CALL.finditer(log):
            self.is_traced = True
            self.replaced.discard(pid := int(call[1]))
            if call["exec"]:
                self.replaced.add(pid)
            elif call["wait"]:
                self.asked_for_a_status.add(pid)
            elif call["status"]:
                self.exit_codes[pid] = int(call["status"]) & 0xFF
