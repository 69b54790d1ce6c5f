"""Which lines a run executed: recording them, and showing those that did not run."""
