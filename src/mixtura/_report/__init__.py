"""The report: one page that says what a fit found, and how far to trust it."""
