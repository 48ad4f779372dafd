"""Any library's table as typed columns: numbers, times and factors."""
