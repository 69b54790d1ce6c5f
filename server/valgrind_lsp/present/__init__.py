"""Model to words and documents. Knows no protocol and prints nothing."""
