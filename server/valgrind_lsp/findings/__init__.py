"""From a tool's errors to findings on the user's lines: placing, comparing and suppressing."""
