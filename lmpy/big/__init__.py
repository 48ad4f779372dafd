"""`biglm`, which fits rows that come in chunks.

`readers.py` opens the data as a `Source` (`sources.py`), `survey.py` learns the design from it, and `passes.py` reduces
its rows and solves. `absorbing.py` merges the levels of absorbed factors, and `model.py` has the public names.
"""
