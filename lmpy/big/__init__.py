"""`biglm`: sources of chunks, the first pass that learns the design, and the pass that reduces the rows."""
