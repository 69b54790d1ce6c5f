"""The ways in which a batch can be run under a tool. Each is an `Executor`."""
