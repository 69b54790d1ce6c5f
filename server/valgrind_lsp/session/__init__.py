"""The live state behind an editor: the queue, the results, staleness. No protocol."""
