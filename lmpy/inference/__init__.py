"""What follows from a design and its solution: summaries, tests, predictions, diagnostics and selection."""
