"""Bytes to model, one module a format. A cut file gives what it holds."""
