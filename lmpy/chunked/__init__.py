"""Fitting data that come in chunks: where they come from, the survey of them, and their reduction."""
