"""From a `Grid` of cells to the columns that are fitted, with notes on them."""
