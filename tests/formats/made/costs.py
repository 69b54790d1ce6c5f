"""Cost files, in every spelling that the format allows."""

EVENTS = ["Ir", "Dr", "Dw", "D1mr"]
NAMES = {
    "ob": ["/work/app", "/usr/lib/libc.so.6"],
    "fl": ["/work/main.c", "/work/a b (2).c", "/usr/include/é.h", "lib/12"],
    "fn": ["main", "f", "f'2", "malloc", "(below main)", "0x00401000", "V::operator=(V const&)"],
}


def count(random):
    """Of every length, and often at the point where it gains a digit."""
    size = 10 ** random.choice([0, 1, 2, 3, 4, 10, 15])
    return random.choice([size - 1, size, random.randrange(size)])


def cachegrind(random):
    events = EVENTS[: random.randint(1, 4)]
    lines = ["desc: D1 cache:         32768 B, 64 B, 8-way associative", "cmd: ./app 1"]
    lines.append(f"events: {' '.join(events)}")
    for _ in range(random.randint(1, 4)):
        lines.append(f"fl={random.choice([*NAMES['fl'], '???'])}")
        for _ in range(random.randint(1, 3)):
            lines.append(f"fn={random.choice([*NAMES['fn'], '???'])}")
            for _ in range(random.randint(1, 4)):
                counts = (random.choice([count(random), count(random), "."]) for _ in events)
                lines.append(" ".join(map(str, [random.randrange(12), *counts])))
    return _joined([*lines, "summary: 1"], random)


def callgrind(random):
    writer = _Callgrind(random)
    for part in range(random.choice([1, 1, 2, 3])):
        writer.part(part + 1)
    return _joined(writer.lines, random)


def _joined(lines, random):
    ending = random.choice(["\n", "\n", "\r\n"])
    return "".join(line + ending for line in lines).encode()


class _Callgrind:
    def __init__(self, random):
        self.random = random
        self.lines = ["# callgrind format", "version: 1", "pid: 77", "cmd: ./app 1"]
        self.events = EVENTS[: random.randint(1, 4)]
        self.columns = random.choice([["line"], ["instr", "line"], ["instr", "line"], ["instr"]])
        self.compresses = random.random() < 0.7
        self.ids = {table: {} for table in NAMES}

    def part(self, number):
        self.lines += [f"part: {number}", f"positions: {' '.join(self.columns)}"]
        self.lines += [f"events: {' '.join(self.events)}", "summary: 1", ""]
        self.last = None
        self.name("ob", "ob")
        self.name("fl", "fl")
        for _ in range(self.random.randint(1, 3)):
            self.name("ob", "ob", 0.3)
            self.name("fl", "fl", 0.5)
            self.name("fn", "fn")
            for _ in range(self.random.randint(1, 6)):
                self.name(self.random.choice(["fi", "fe"]), "fl", 0.2)
                self.random.choice([self.cost, self.cost, self.call, self.jump])()
                self.lines += self.random.choice([[]] * 8 + [[""], ["# fn=comment"]])
        self.lines.append("totals: 1")

    def name(self, key, table, chance=1):
        if self.random.random() >= chance:
            return
        name, ids = self.random.choice(NAMES[table]), self.ids[table]
        if self.compresses and name in ids:
            name = f"({ids[name]})"
        elif self.compresses:
            ids[name] = len(ids) + self.random.choice([1, 990, 123_456])
            name = f"({ids[name]}) {name}"
        self.lines.append(f"{key}={name}")

    def cost(self, least=0):
        position, words = self.position()
        self.last = position
        counts = [count(self.random) for _ in range(self.random.randint(least, len(self.events)))]
        gap = self.random.choice([" ", " ", " ", "  ", "\t"])
        self.lines.append(gap.join([*words, *map(str, counts)]))

    def call(self):
        self.name("cob", "ob", 0.4)
        self.name(self.random.choice(["cfi", "cfl"]), "fl", 0.4)
        self.name("cfn", "fn")
        self.lines.append(f"calls={count(self.random)} {' '.join(self.position()[1])} ")
        self.cost(least=1)

    def jump(self):
        self.name("jfi", "fl", 0.2)
        self.name("jfn", "fn", 0.2)
        taken = count(self.random)
        opening = self.random.choice([f"jump={taken}", f"jcnd={taken}/{taken + 3}"])
        self.lines.append(f"{opening} {' '.join(self.position()[1])} ")
        self.last, words = self.position()
        self.lines.append(" ".join(words) + " ")

    def position(self):
        numbers, words = [], []
        for index, column in enumerate(self.columns):
            base = self.random.choice([0x1100, 0x7FFF_ABCD_0000]) if column == "instr" else 1
            number = base + self.random.randrange(self.random.choice([3, 12, 2000]))
            spellings = [str(number), hex(number), f"0x{number:X}"]
            if self.last:
                step = number - self.last[index]
                spellings += [f"{step:+}" if step else "*"] * 4 + [f"{step:+#x}"]
            numbers.append(number)
            words.append(self.random.choice(spellings))
        return numbers, words
