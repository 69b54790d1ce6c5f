"""A project's tests: their frameworks, and how they are batched, scheduled and added up."""
