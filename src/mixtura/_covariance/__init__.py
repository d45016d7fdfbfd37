"""Covariance matrices: their forms, the 14 families, and the floor."""
