"""Lackey's counts of instructions."""

TOOLS = {"lackey": "tool.Lackey"}
MEASURES = "totals"
