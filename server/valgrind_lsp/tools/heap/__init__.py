"""Heap use over time and by line."""

TOOLS = {"massif": "profilers.Massif", "dhat": "profilers.Dhat"}
MEASURES = "heap"
