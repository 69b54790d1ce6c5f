"""Turn a failed build's output into one sentence."""

import re

from valgrind_lsp.model.problem import BuildFailed

_ERROR = re.compile(
    r"^.*(?:\berror\b(?:\[\w+\])?:|undefined reference|multiple definition).*", re.M
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def build_failed(name: str, output: str) -> BuildFailed:
    plain = _COLOUR.sub("", output).strip()
    first_error = _ERROR.search(plain)
    cause = first_error[0] if first_error else plain.rpartition("\n")[2] or "it printed no reason"
    return BuildFailed(
        f"The build of {name} failed, so nothing was checked: {cause.strip()[:400].rstrip('.')}. "
        "Fix that, and run again."
    )
