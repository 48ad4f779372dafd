"""From a design and its rows to a `Fit`, with its residuals, leverages, likelihood and refits."""
