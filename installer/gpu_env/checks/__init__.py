"""The checks that `smoke` runs, their NumPy references, and the receipts of past runs."""
