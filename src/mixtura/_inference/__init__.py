"""How sure a fit is: bootstraps, and clusters made of several components."""
