"""`Mixture`: a schema, the proportions and the emissions; and its file."""
