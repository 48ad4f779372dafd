"""From a table to a model frame, and from that to a `Design` that turns any rows into a block of X."""
