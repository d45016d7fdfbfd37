"""The distributions of groups of columns given z, and the model that joins them."""
