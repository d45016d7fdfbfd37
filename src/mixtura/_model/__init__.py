"""The mathematics of Gaussian mixtures."""
