"""Generators of reports. Each takes a `random.Random`, so that a seed gives a file again."""
