"""From a target or a report to a result: build, run, read, judge."""
