"""The one way to run anything: `check`, with its plan, its judge and its ledger."""
