"""The files that are not Valgrind's reports: suppressions, and OpenMP's traces and results."""

import json


def suppressions(random):
    lines = []
    for number in range(random.randint(1, 3)):
        kind = random.choice(["Memcheck:Leak\nmatch-leak-kinds: definite", "Helgrind:Race"])
        frames = random.sample(["fun:malloc", "...", "obj:/usr/lib/*", "src:main.c:3"], 2)
        lines += ["# Known.", "{", f"entry {number}", kind, *frames, "}", ""]
    return "\n".join(lines).encode()


def openmp_result(random):
    def times():
        return [random.randrange(500) for _ in range(2)]

    place = {"path": "/work/main.c", "line": 2}
    region = place | {"entries": 2, "threads": 2, "imbalance": 1.5, "basis": "time", "elapsed": 900}
    region |= {key: times() for key in ("work", "at_barriers", "at_locks", "instructions")}
    construct = place | {"kind": "critical", "entries": 4, "waited": times()}
    lane = {"rank": None, "thread": 0, "stretches": [[*sorted(times()), "work", 0]]}
    timeline = {"duration": 1000, "serial": 100, "is_cut": False, "places": [place]}
    document = {"schema": 1, "tool": "openmp", "root": "/work", "status": "completed"}
    document["regions"] = [region | {"has_tasks": False, "constructs": [construct]}]
    return json.dumps(document | {"timeline": timeline | {"lanes": [lane]}}, indent=0).encode()


def openmp_trace(random):
    lines = ["run 1700000000 9000"]
    for member in range(random.randint(1, 3)):
        lines.append(f"thread {random.randrange(2)}")
        lines += (f"site {n} {random.randint(1, 8)} 64 64 {member} 1 2 500 10" for n in range(2))
        lines += (f"span {random.randrange(2)} {n}00 {n}50" for n in range(1, 4))
    return "\n".join([*lines, "place 64 4352 /work/my app", ""]).encode()
