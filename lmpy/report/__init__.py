"""Numbers and tables to R's text, HTML, Markdown, LaTeX and plots. There are no statistics here."""
