"""`biglm`: `readers.py` opens a source of chunks, `survey.py` learns the design, and `passes.py` fits it."""
