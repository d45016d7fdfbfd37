"""What a fit means: bootstraps, covariates and outcomes, and clusters of several components."""
