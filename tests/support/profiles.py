"""A callgrind result's JSON, by name and by line; and the file of a simulated program."""

from collections import Counter

EVENTS = ("Ir", "Dr")
FILES = dict.fromkeys(["main", "a", "b", "c"], "main.c") | dict.fromkeys("xy", "/usr/lib.c")


def simulated(random):
    """Threads that call at random. Gives the file, and self costs by function and event."""
    levels, callers = random.choice([1, 1, 2, 5]), random.choice([0, 0, 1, 2])
    records, own = [], Counter()

    def spelled(stack):
        depth = min(stack.count(stack[-1]), levels)
        return "'".join([stack[-1], *[str(depth)] * (depth > 1), *stack[-2::-1][:callers]])

    def run(stack):
        name = stack[-1]
        here = f"fl={FILES[name]}\nfn={spelled(stack)}\n"
        total = Counter({event: random.choice([0, 1, 2**33]) for event in EVENTS})
        own.update({(name, event): total[event] for event in EVENTS})
        records.append(f"{here}{random.randint(1, 12)} {total['Ir']} {total['Dr']}")
        for callee in random.choices(list(FILES), k=random.randint(0, 3) * (len(stack) < 6)):
            cost = run([*stack, callee])
            call = f"cfi={FILES[callee]}\ncfn={spelled([*stack, callee])}\ncalls=1 1\n"
            records.append(f"{here}{call}{random.randint(1, 12)} {cost['Ir']} {cost['Dr']}")
            total += cost
        return total

    for _ in range(random.randint(1, 3)):
        # Collection may be switched on with calls already on the stack.
        run(random.choices(list(FILES), k=random.choice([1, 1, 4])))
    random.shuffle(records)
    return "\n".join(["version: 1", "events: Ir Dr", *records, ""]).encode(), own


class Calls:
    def __init__(self, project, name, text, *flags, level="0", env=None):
        self._project, self._name = project, name
        self.path = str(project.write(name, text))
        self.ran = project.run("--tool", "callgrind", "--opt-level", level, *flags, name, env=env)
        self.profile = self.ran.json["profile"]

    def text(self, *flags):
        """For a run with `--keep-reports raw`."""
        return self._project.cli("show", *flags, *(self._project.root / "raw").glob("*.out")).out

    def function(self, name):
        (found,) = [f for f in self.profile["functions"] if f["name"] == name and f["self"]["Ir"]]
        return found

    def on_line(self, section, fragment):
        place = self.path, self._project.line(self._name, fragment)
        return [each for each in self.profile[section] if (each["path"], each["line"]) == place]

    def trips(self, fragment):
        loops = sorted(self.on_line("loops", fragment), key=lambda loop: loop["depth"])
        assert not any(loop["estimate"] for loop in loops), loops
        return [(loop["entries"], loop["iterations"]) for loop in loops]

    def cycles(self):
        names = {function["id"]: function["name"] for function in self.profile["functions"]}
        return [sorted(names[member] for member in c["members"]) for c in self.profile["cycles"]]
