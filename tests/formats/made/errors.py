"""Errors, and the XML and the text log that tell of them."""

from typing import NamedTuple
from xml.sax.saxutils import escape

from formats.made.stacks import printed, stack

BLOCK = "Address 0x4a4b044 is 0 bytes after a block of size 4 alloc'd"
HEADLINES = {
    "memcheck": {
        "InvalidRead": "Invalid read of size 4",
        "InvalidFree": "Invalid free() / delete / delete[] / realloc()",
        "UninitCondition": "Conditional jump or move depends on uninitialised value(s)",
        "SyscallParam": "Syscall param write(buf) points to uninitialised byte(s)",
        "Leak_DefinitelyLost": "{:,} bytes in {:,} blocks are definitely lost in loss record 1 of 2",
    },
    "helgrind": {
        "Race": "Possible data race during write of size 4 at 0x10C014 by thread #2",
        "UnlockUnlocked": "Thread #1 unlocked a not-locked lock at 0x10C040",
    },
    "drd": {"ConflictingAccess": "Conflicting store by thread 2 at 0x0010c014 size 4"},
}
SUPPRESSION = ["{", "   <insert_a_suppression_name_here>", "   Memcheck:Cond", "   fun:main", "}"]


class Error(NamedTuple):
    kind: str
    text: str
    stack: tuple
    details: tuple  # Each is a sentence and its stack.
    count: int
    leak: tuple | None
    suppression: tuple | None  # Its kind, and then its frames.


def run(random):
    """A tool, and its errors."""
    tool = random.choice(["memcheck", "memcheck", "helgrind", "drd"])
    errors = []
    for _ in range(random.randint(1, 4)):
        kind, text = random.choice(list(HEADLINES[tool].items()))
        leak = (random.randrange(1, 2**40), random.randint(1, 2000)) if "Leak" in kind else None
        details = tuple((BLOCK, stack(random)) for _ in range(0 if leak else random.randrange(3)))
        suppression = random.choice([None, ("Memcheck:Cond", "fun:main")])
        text, count = text.format(*leak or ()), random.choice([1, 7, 2**33])
        errors.append(Error(kind, text, stack(random), details, count, leak, suppression))
    return tool, errors


def text_log(random):
    return "".join(log_lines(*run(random), 77)).encode()


def log_lines(tool, errors, pid):
    def said(*texts):
        return [f"=={pid}== {text}\n" for text in texts]

    banner = f"{tool if tool == 'drd' else tool.title()}, a detector"
    lines = said(banner, "Using Valgrind-3.19.0 and LibVEX", "Command: ./app 1", "")
    for error in errors:
        for text, frames in [(error.text, error.stack), *((f" {t}", s) for t, s in error.details)]:
            calls = (f"   {'by' if n else 'at'} {printed(each)}" for n, each in enumerate(frames))
            lines += said(text, *calls)
        lines += said("")
        if error.suppression:
            lines.append("\n".join([*SUPPRESSION, ""]))
    return lines + said("ERROR SUMMARY: 1 errors from 1 contexts (suppressed: 0 from 0)")


def xml(random):
    tool, errors = run(random)
    gap = random.choice(["", "\n", "\r\n  "])

    def tag(name, *children):
        return f"<{name}>{gap}{gap.join(children)}{gap}</{name}>"

    def leaves(**texts):
        return gap.join(f"<{k}>{escape(str(v))}</{k}>" for k, v in texts.items() if v is not None)

    def frame(function, binary, path, line):
        folder, _, file = (path or "").rpartition("/")
        fields = leaves(obj=binary, fn=function, dir=folder or None, file=file or None, line=line)
        return tag("frame", leaves(ip="0x4005A1"), fields)

    def frames(stack):
        return tag("stack", *(frame(*each) for each in stack))

    def error(unique, e):
        parts = [leaves(unique=hex(unique), kind=e.kind), leaves(what=e.text), frames(e.stack)]
        if e.leak:
            parts[1] = tag(
                "xwhat", leaves(text=e.text, leakedbytes=e.leak[0], leakedblocks=e.leak[1])
            )
        parts += (leaves(auxwhat=text) + frames(stack) for text, stack in e.details)
        if e.suppression:
            raw = "\n".join(["<![CDATA[", *SUPPRESSION, "]]>"])
            parts.append(tag("suppression", tag("rawtext", raw)))
        return tag("error", *parts)

    signal = tag("fatal_signal", leaves(signame="SIGSEGV", siaddr="0x10"), frames(stack(random)))
    pairs = (tag("pair", leaves(count=e.count, unique=hex(n))) for n, e in enumerate(errors))
    root = tag(
        "valgrindoutput",
        leaves(protocoltool=tool),
        tag("preamble", leaves(line="Using Valgrind-3.19.0 and LibVEX")),
        leaves(pid=77, ppid=76, tool=tool),
        tag("args", tag("vargv", leaves(exe="valgrind")), tag("argv", leaves(exe="./app", arg=1))),
        *(error(*each) for each in enumerate(errors)),
        random.choice(["", "", signal]),
        tag("errorcounts", *pairs),
        tag("suppcounts", tag("pair", leaves(count=random.randint(1, 99), name="known"))),
    )
    return f'<?xml version="1.0"?>\n{root}\n'.encode()
