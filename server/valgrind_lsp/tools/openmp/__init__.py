"""OpenMP: the times of its regions, and what helgrind needs to judge its races."""

TOOLS = {"openmp": "tracer.Tracer"}
MEASURES = "timeline"
