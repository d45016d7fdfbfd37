"""Other places for the rows and the pass: disk, Dask and PyTorch."""
