"""Puts what Valgrind knows on the line that it is about."""

__version__ = "0.2.0"
