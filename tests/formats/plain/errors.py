"""Valgrind's XML, read whole by the standard library."""

import posixpath
from xml.etree import ElementTree


def read_xml(data):
    root = ElementTree.fromstring(data)
    counts = {p.findtext("unique"): int(p.findtext("count")) for p in root.find("errorcounts")}
    signal = root.find("fatal_signal/stack")
    return {
        "tool": root.findtext("tool"),
        "errors": [_error(each, counts) for each in root.findall("error")],
        "crash": None if signal is None else _stack(signal),
        "suppressed": {
            p.findtext("name"): int(p.findtext("count")) for p in root.find("suppcounts")
        },
    }


def _error(error, counts):
    first, *others = map(_stack, error.findall("stack"))
    leak = [error.findtext(f"xwhat/leaked{unit}") for unit in ("bytes", "blocks")]
    return (
        error.findtext("kind"),
        error.findtext("what") or error.findtext("xwhat/text"),
        first,
        tuple(zip((each.text for each in error.findall("auxwhat")), others, strict=True)),
        counts[error.findtext("unique")],
        tuple(map(int, leak)) if leak[0] else None,
        tuple(error.findtext("suppression/rawtext", "").split()[2:-1]) or None,
    )


def _stack(stack):
    frames = []
    for frame in stack:
        function, binary, file, line = map(frame.findtext, ("fn", "obj", "file", "line"))
        path = file and posixpath.join(frame.findtext("dir", ""), file)
        frames.append((function, binary, path, line and int(line)))
    return tuple(frames)
