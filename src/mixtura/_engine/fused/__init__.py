"""The Gaussian pass in compiled code. Nothing imports Numba but through this package."""
