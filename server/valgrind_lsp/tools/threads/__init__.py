"""Valgrind's two checkers of threads."""

TOOLS = {"helgrind": "helgrind.Helgrind", "drd": "drd.Drd"}
