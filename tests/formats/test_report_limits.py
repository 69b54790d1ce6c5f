"""Each limit is met before memory runs out, and is named."""

import gzip
import os
import resource
import subprocess
from random import Random

import pytest

from support.project import COMMAND, PATIENCE_SECONDS

MB = 1024**2
MEMORY = 300 * MB

XML = b"<valgrindoutput><tool>memcheck</tool><error>"
COSTS = b"events: Ir\nfn=main\n"
MASSIF = (
    b"time_unit: i\nsnapshot=0\ntime=0\nmem_heap_B=1\nmem_heap_extra_B=0\nmem_stacks_B=0\n"
    b"heap_tree=peak\n"
)
DHAT = b'{"dhatFileVersion": 2, "x": '


def refusal(project, data, size=0):
    """With a size, the rest of the file is a hole."""
    path = project.write("report", data)
    os.truncate(path, size or len(data))
    done = subprocess.run(
        [*COMMAND, "show", "report"],
        cwd=project.root,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # Each thread would reserve a buffer.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    path.unlink()
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("start", "size", "cause"),
    [
        (XML, 2048 * MB + 1, "it is larger than the limit of 2,048 MB"),
        (DHAT, 512 * MB + 1, "for JSON, it is larger than the limit of 512 MB"),
        (b"==1== ", 1024 * MB, "a line is larger than the limit of 4 MB"),
        (COSTS, 1024 * MB, "a line is larger than the limit of 4 MB"),
        (MASSIF, 1024 * MB, "a line is larger than the limit of 4 MB"),
        (XML, 1024 * MB, "an XML element is larger than the limit of 8 MB"),
    ],
    ids=["file", "json", "log line", "cost line", "massif line", "element"],
)
def test_a_size_past_its_limit(project, start, size, cause):
    assert cause in refusal(project, start, size)


def test_a_small_archive_of_a_huge_report(project):
    archive = gzip.compress(COSTS) + gzip.compress(b"1 1\n" * (MB // 4)) * 1024
    assert "unpacked, it is larger than the limit of 1,024 MB" in refusal(project, archive)


def test_an_element_of_endless_children(project):
    cause = "an XML element is larger than the limit of 8 MB"
    assert cause in refusal(project, XML + b"<auxwhat>It goes on</auxwhat>" * MB)


def test_a_snapshot_without_an_end(project):
    archive = gzip.compress(MASSIF) + gzip.compress(b" n0: 10\n" * (MB // 8)) * 65
    assert "a snapshot is larger than the limit of 64 MB" in refusal(project, archive)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            MASSIF + b"".join(b" " * depth + b"n1: 1 0x1: f (a.c:1)\n" for depth in range(1002)),
            "a tree is deeper than the limit of 1000",
        ),
        (XML + b"<a>" * 100_000, "nested deeper than the limit of 256"),
        (
            XML + b"<stack><frame>" + b"<a>" * 999 + b"</a>" * 999 + b"</frame></stack>",
            "nested deeper than the limit of 256",
        ),
        (DHAT + b"[" * MB, "nested deeper than Python's recursion limit"),
        (b'{"schema": 1, "x": ' + b'{"x":' * MB, "nested deeper than Python's recursion limit"),
    ],
    ids=["massif", "xml", "frame", "dhat", "result"],
)
def test_nesting_past_its_limit(project, data, cause):
    assert cause in refusal(project, data)


def test_junk_larger_than_memory(project):
    lines = b"a\n" * (MB // 2 - 2048) + Random(0).randbytes(4096)
    assert "not Valgrind's" in refusal(project, gzip.compress(lines) * 320)
