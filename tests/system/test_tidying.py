import os
import time

from support.project import CLEAN
from valgrind_lsp.system.cache import MAX_CACHE_BYTES, cache_in_use, tidy_cache


def cached(tmp_path, name, share, days_old):
    """Sparse, so that it takes no room."""
    path = tmp_path / "cache/valgrind-lsp" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, int(share * MAX_CACHE_BYTES))
    os.utime(path, (time.time() - days_old * 86400,) * 2)
    return path


def test_a_run_trims_the_least_recently_used(project, tmp_path):
    oldest = cached(tmp_path, "twins/old/deep/app", 0.4, days_old=8)
    built_long_ago = cached(tmp_path, "objects/a.o", 0.4, days_old=9)
    os.utime(built_long_ago, (time.time() - 86400, built_long_ago.stat().st_mtime))
    newer = cached(tmp_path, "programs/new/app", 0.4, days_old=2)
    project.write("main.c", CLEAN)
    assert project.run("main.c").code == 0
    assert not oldest.parents[1].exists()
    assert built_long_ago.exists()
    assert newer.exists()
    assert list(tmp_path.glob("cache/valgrind-lsp/runs/*")) == []


def test_nothing_goes_while_anyone_builds_or_runs_nor_what_was_just_used(tmp_path):
    old = cached(tmp_path, "twins/old/app", 0.1, days_old=8)
    huge = cached(tmp_path, "twins/huge/app", 2, days_old=0)
    with cache_in_use():
        tidy_cache()
    assert old.exists()
    tidy_cache()
    assert (old.exists(), huge.exists()) == (False, True)
