"""Damage that leaves a report plausible enough to get past its reader's first checks."""

import re

NUMBERS = [0, 1, -1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63), 2**64, 10**30, 10**400]
WORDS = [b"", b"???", b"/", b"..", b"\0", b"\\u0000", b"\xff", b"x" * 300, b"null", "²".encode()]


def damaged(data, random):
    if random.random() < 0.4:
        pieces = re.split(rb"(?<=\n)|(?<=>)(?=<)", data)
        here, there = (random.randrange(len(pieces)) for _ in range(2))
        moved = pieces.pop(here) if random.random() < 0.5 else pieces[here]
        pieces.insert(there, random.choice([moved, moved, b""]))
        return b"".join(pieces)
    numbers = [b"%d" % number for number in NUMBERS]
    pattern, others = random.choice([(rb"\d+", numbers), (rb"\d+", numbers), (rb"[\w./]+", WORDS)])
    if not (found := list(re.finditer(pattern, data))):
        return data
    chosen, other = random.choice(found), random.choice(others)
    if random.random() < 0.2:
        return data.replace(chosen[0], other)
    return data[: chosen.start()] + other + data[chosen.end() :]
