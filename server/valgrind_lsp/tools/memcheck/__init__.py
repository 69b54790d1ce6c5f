"""Memcheck: what its errors mean, and what caused them."""

TOOLS = {"memcheck": "tool.Memcheck"}
