"""Arrays to drawings. This is the only use of matplotlib, and there are no statistics here."""
