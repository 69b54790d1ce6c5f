"""The compilers' sanitizers, which see what Valgrind cannot."""

TOOLS = {"asan": "asan.Asan", "tsan": "tsan.Tsan"}
