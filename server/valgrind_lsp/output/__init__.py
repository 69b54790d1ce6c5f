"""A result as a document: one line, text, SARIF or the HTML report."""
