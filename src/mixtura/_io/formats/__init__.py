"""From the bytes of a file to a `Grid` of cells."""
