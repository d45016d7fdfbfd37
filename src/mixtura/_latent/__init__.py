"""p(z) beyond fixed proportions: a logit of covariates, and a Markov chain."""
