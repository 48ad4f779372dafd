"""R as an oracle. A case is a model; a question is one thing to ask of it, in R and in Python."""
