"""Results as tables, ArviZ trees, plots and reports."""
