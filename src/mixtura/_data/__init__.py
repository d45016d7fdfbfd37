"""Rows, wherever they are, and the checks on them."""
