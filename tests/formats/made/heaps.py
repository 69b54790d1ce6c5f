"""The heap profiles of massif and DHAT."""

import json

from formats.made.costs import count
from formats.made.stacks import frame, printed

ROOT = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc."


def massif(random):
    lines, time = ["desc: (none)", "cmd: ./app 1", "time_unit: i"], 0
    for number in range(random.randint(1, 5)):
        size, tree = _node(random, 0)
        kind = random.choice(["empty", "detailed", "detailed", "peak"])
        time += count(random)
        lines += ["#-----------", f"snapshot={number}", "#-----------", f"time={time}"]
        lines += [f"mem_heap_B={size}", f"mem_heap_extra_B={count(random)}"]
        lines += [f"mem_stacks_B={count(random)}", f"heap_tree={kind}"]
        lines += tree * (kind != "empty")
    ending = random.choice(["\n", "\n", "\r\n"])
    return "".join(line + ending for line in lines).encode()


def _node(random, depth):
    children = [_node(random, depth + 1) for _ in range(random.randint(not depth, 2) * (depth < 3))]
    size = sum(size for size, _ in children) if children else count(random)
    label = printed(frame(random)) if depth else ROOT
    if not children and random.random() < 0.2:
        label = "in 2 places, all below massif's threshold (1.00%)"
    below = (line for _, lines in children for line in lines)
    return size, [f"{' ' * depth}n{len(children)}: {size} {label}", *below]


def dhat(random):
    frames = ["[root]", *(printed(frame(random)) for _ in range(5))]
    points = [
        {key: count(random) for key in ("tb", "tbk", "tl", "mb", "gb", "rb", "wb")}
        | {"acc": [-3, 1], "fs": random.sample(range(1, 6), random.randint(1, 3))}
        for _ in range(random.randint(1, 4))
    ]
    document = {"dhatFileVersion": 2, "mode": "heap", "cmd": "./app 1", "te": count(random)}
    document |= {"pps": points, "ftbl": frames}
    return json.dumps(document, indent=0, ensure_ascii=random.random() < 0.5).encode()
