"""The thresholds for wide tables and few rows, each with its reason."""

# Shrinkage.

# The first fit, whose partition the shrinkage is chosen on, leans on the pooled correlations until
# a component has twice as many rows as columns, and on the pooled variances until it has ten rows.
FIRST_ROWS_PER_COLUMN, FIRST_ROWS_OF_VARIANCES = 2, 10
# With ten folds, a fit lacks only a tenth of its rows, and asks for about the shrinkage of them
# all. Where one component's factorisation is dearer than this, three folds must do.
N_FOLDS, FEWEST_FOLDS, DEAR_FACTORISATION = 10, 3, 1e6
# Each weight is multiplied or divided by these in turn. The score is flat within a factor of two.
SHRINKAGE_STEPS = (16.0, 16.0, 4.0, 2.0)
# One imaginary row keeps every covariance positive.
LEAST_SHRINKAGE = 1.0
# With a conjugate prior, the floor only holds up the directions in which the whole table is flat.
FLOOR_UNDER_A_PRIOR = 1e-8
# Of the usual tolerance. Rows are few, so iterations are cheap, and this gives mclust's six digits.
TOLERANCE_UNDER_A_PRIOR = 0.01
