"""Where the package's log goes. Each module logs to `logging.getLogger(__name__)`."""

import logging
import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_package = logging.getLogger("valgrind_lsp")


class _PlainText(logging.Formatter):
    """A file's name may hold an escape sequence, which a terminal would obey."""

    def format(self, record: logging.LogRecord) -> str:
        return _CONTROL_CHARACTERS.sub(lambda c: f"\\x{ord(c[0]):02x}", super().format(record))


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_PlainText("%(asctime)s.%(msecs)03d %(name)s: %(message)s", "%H:%M:%S"))
    _package.addHandler(handler)


def be_verbose() -> None:
    """Log all that is done, and not only warnings, and copy it to standard error."""
    if _package.level != logging.DEBUG:
        _package.setLevel(logging.DEBUG)
        log_to(logging.StreamHandler())
