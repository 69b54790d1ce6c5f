"""A cost file, as the state machine that callgrind's manual describes."""

import re
from itertools import zip_longest

TABLES = {"ob": "ob cob", "fl": "fl fi fe cfi cfl jfi", "fn": "fn cfn jfn"}
TABLE_OF = {key: table for table, keys in TABLES.items() for key in keys.split()}


def read_costs(data):
    """Tables of counts, whose keys start with file, line and (name, object, file)."""
    tables = {"lines": {}, "instructions": {}, "calls": {}, "jumps": {}}
    ids, now, callee = {}, {}, {}
    columns, last, call, jump = ["line"], {}, None, None

    def position(words):
        found = {"line": 0, "instr": 0}
        for column, word in zip(columns, words, strict=False):
            number = 0 if word == "*" else int(word, 0)
            found[column] = last[column] + number if word[0] in "+-*" else number
        return found

    def add(table, key, counts):
        sums = zip_longest(tables[table].get(key, ()), counts, fillvalue=0)
        tables[table][key] = [a + b for a, b in sums]

    for line in data.decode().splitlines():
        key, _, value = line.partition("=")
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("positions:"):
            columns = line.split()[1:]
        elif key in TABLE_OF:
            if short := re.fullmatch(r"(\(\d+\)) ?(.*)", value):
                value = ids.setdefault((TABLE_OF[key], short[1]), short[2])
            name = None if (value, key) == ("???", "fl") else value
            if key in ("cob", "cfi", "cfl", "cfn"):
                callee[TABLE_OF[key]] = name
            elif key in ("fi", "fe"):
                file = name
            elif key in ("ob", "fl", "fn"):
                now[key] = name
                file = now.get("fl")
        elif key == "calls":
            call = int(value.split()[0])
        elif key in ("jump", "jcnd"):
            counts, *target = value.split()
            jump = int(counts.split("/")[0]), position(target)["instr"]
        elif re.match(r"[\d+*-]", line):
            words = line.replace(".", "0").split()
            last, counts = position(words), [int(word) for word in words[len(columns) :]]
            padded = counts + [0] * (len(events) - len(counts))
            at = file, last["line"], (now["fn"], now.get("ob"), now["fl"]), last["instr"]
            if call is not None:
                called = callee["fn"], callee.get("ob", now["ob"]), callee.get("fl", file)
                add("calls", (*at, called), [call, *padded])
                callee = {}
            elif counts:
                add("lines", at[:3], padded)
                add("instructions", at, padded)
            if jump and "instr" in columns:
                add("jumps", (*at, jump[1]), [jump[0]])
            call = jump = None
    return events, tables
