"""Programs that do not end by themselves: keeping them company, and asking them as they run."""
