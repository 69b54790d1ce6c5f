"""Results as one self-contained HTML page."""

from valgrind_lsp.present.report.page import write_html

__all__ = ["write_html"]
