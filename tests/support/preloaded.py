"""What the process that `forking.py` forks has loaded: all that a test would otherwise wait for."""

import gc
import importlib

from valgrind_lsp.tools.catalogue import TOOLS

_OURS = "cli.main cli.run cli.doctor lsp.features lsp.stdio output.sarif output.html tools.profile.presenter formats.result_json formats.valgrind_xml formats.text_log"
_OTHERS = "capstone elftools.elf.elffile tree_sitter_c tree_sitter_cpp support.forking"

for name in (*(f"valgrind_lsp.{each}" for each in _OURS.split()), *_OTHERS.split()):
    importlib.import_module(name)
list(TOOLS.values())
gc.freeze()  # Or each fork's collections would copy all of it.
