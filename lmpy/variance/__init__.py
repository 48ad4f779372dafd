"""The analysis of variance: tests of terms, comparisons of fits, and tests of several responses."""
