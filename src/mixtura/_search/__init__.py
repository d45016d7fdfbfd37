"""The search for the best optimum of each model, and for the best of the models."""
