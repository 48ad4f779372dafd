"""Every figure. `drawing.py` has the marks and words that they share, and no other folder uses matplotlib."""
