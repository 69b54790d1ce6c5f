"""The language server, one module an LSP feature. URIs and 0-based positions end here."""
