"""Stacks, whose frames are (function, object, path, line)."""

FUNCTIONS = ["main", "f", "V<int>::operator()(V&&) const", "(below main)", "größe"]
PATHS = ["/work/main.c", "/work/a b (2).c", "main.c", "/usr/include/é.h"]


def frame(random):
    if random.random() < 0.3:
        return random.choice([*FUNCTIONS, None]), "/usr/lib/libc.so.6", None, None
    return random.choice(FUNCTIONS), None, random.choice(PATHS), random.randint(1, 12)


def stack(random):
    return tuple(frame(random) for _ in range(random.randint(1, 3)))


def printed(frame):
    function, binary, path, line = frame
    return f"0x4005A1: {function or '???'} ({f'in {binary}' if binary else f'{path}:{line}'})"
