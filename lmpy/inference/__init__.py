"""Estimates and their covariances, and what is made from them: summaries, hypotheses and predictions."""
