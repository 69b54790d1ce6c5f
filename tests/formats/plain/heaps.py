"""Massif's and DHAT's profiles."""

import json
import re


def read_frame(text):
    pattern = r"0x\w+: (.+?) \((?:in (/.*)|(/.*|[\w.]+):(\d+))\)"
    function, binary, path, line = re.fullmatch(pattern, text).groups()
    return None if function == "???" else function, binary, path, line and int(line)


def read_massif(data):
    """Each snapshot's four figures, and its (bytes, stack) if it has a tree."""
    lines, snapshots = iter(data.decode().splitlines()), []

    def leaves(stack):
        children, size, label = next(lines).split(maxsplit=2)
        if label.startswith("0x"):
            stack = (*stack, read_frame(label))
        if children == "n0:":
            return [(int(size), stack)] if int(size) else []
        return [leaf for _ in range(int(children[1:-1])) for leaf in leaves(stack)]

    for line in lines:
        key, _, value = line.partition("=")
        if key == "snapshot":
            snapshots.append([])
        elif key == "heap_tree":
            snapshots[-1].append(None if value == "empty" else leaves(()))
        elif value:
            snapshots[-1].append(int(value))
    return snapshots


def read_dhat(data):
    """Each allocation point's stack, blocks, bytes, peak, lifetime, reads and writes."""
    document = json.loads(data)
    return [
        (
            tuple(read_frame(document["ftbl"][index]) for index in point["fs"]),
            *(point[key] for key in ("tbk", "tb", "gb", "tl", "rb", "wb")),
        )
        for point in document["pps"]
    ]
