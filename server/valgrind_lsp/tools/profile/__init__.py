"""Costs by line, function, loop and call."""

TOOLS = {"cachegrind": "profilers.Cachegrind", "callgrind": "profilers.Callgrind"}
MEASURES = "profile"
