"""What every layer uses: errors, options, limits, numerals, other libraries' names, arrays and progress bars."""
