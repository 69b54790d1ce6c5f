"""Turn a failed build's output into one sentence."""

import re

from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.run.confinement import mentions_refused_write

_ERROR = re.compile(
    r"^.*(?:\berror\b(?:\[\w+\])?:|undefined reference|multiple definition).*", re.M
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def build_failed(name: str, output: str, *, is_confined: bool = False) -> BuildFailed:
    plain = _COLOUR.sub("", output).strip()
    first_error = _ERROR.search(plain)
    cause = first_error[0] if first_error else plain.rpartition("\n")[2] or "it printed no reason"
    remedy = "Fix that, and run again."
    if is_confined and mentions_refused_write(plain):
        remedy = (
            "This build may write only in its own folder. If it has to write elsewhere, name "
            "those paths in `writable`, under [defaults] in valgrind-lsp.toml."
        )
    return BuildFailed(
        f"The build of {name} failed, so nothing was checked: {cause.strip()[:400].rstrip('.')}. "
        f"{remedy}"
    )
