"""The thresholds for wide tables and few rows, each with its reason."""

import math

from mixtura._search.policy import Effort

# Shrinkage.

# The first fit, whose partition the shrinkage is chosen on, leans on the pooled correlations until
# a component has twice as many rows as columns, and on the pooled variances until it has ten rows.
FIRST_ROWS_PER_COLUMN, FIRST_ROWS_OF_VARIANCES = 2, 10
# With ten folds, a fit lacks only a tenth of its rows, and asks for about the shrinkage of them
# all. Where one component's factorisation is dearer than this, three folds must do.
N_FOLDS, FEWEST_FOLDS, DEAR_FACTORISATION = 10, 3, 1e6
# Each weight moves by these factors, while the log-likelihood gains so much. The score is flat
# within a factor of two.
SHRINKAGE_STEPS, SHRINKAGE_GAIN = (16.0, 4.0, 2.0), 0.01
# One imaginary row keeps every covariance positive.
SHRINKAGE_BOUNDS = 1.0, 1e6
# With a conjugate prior, the floor only holds up the directions in which the whole table is flat.
FLOOR_UNDER_A_PRIOR = 1e-8
# Of the usual tolerance. Rows are few, so iterations are cheap, and this gives mclust's six digits.
TOLERANCE_UNDER_A_PRIOR = 0.01

# Factor analysers.

# From so many columns on, a full covariance has over 500 parameters, and a default search tries
# factors too.
FEWEST_COLUMNS_FOR_FACTORS = 32
# Starts are compared at this rank, before a partition can show the right one. Too few factors make
# a merged pair of clusters stand out all the more.
FIRST_RANK = 6
# For each parameter, the log-likelihood that a run on the sample may leave. Fitting noise gains
# twenty-five times as much, and the last of it comes slowly where factors are about equally strong.
RANKING_TOLERANCE = 0.02
TOLERANCE_IN_A_SEARCH = 0.1  # The BIC charges some thirty times as much.
# A pass of factor analysers is not compiled, and each size has hundreds of parameters more than the
# last, so few sizes are close. A search has so many k-means starts beside that of the graph, and so
# many rounds of exchanges. Only its best size gets moves, and only the best two converge.
STARTS_IN_A_SEARCH, N_EXCHANGES, N_CONTENDERS = 1, 2, 2
# If more than this share of the rows have changed their component, the rank is chosen again.
ROWS_MOVED = 0.01
# If a gain is so many times less than the one before, so many times it bounds those to come.
STEEP_FALL = 10
# Each cap on the rank is tried only if the best rank came near the one before.
RANKS_TRIED = (16, 32, 64)
# A fifth of the rows are held out at a time, until so many have been. One factor gains about as
# much on each row as its noise is, so a few hundred rows settle the rank.
RANK_FOLDS, ROWS_HELD_OUT = 5, 500
# From the principal components, so many EM steps settle the uniquenesses. Many more would let a
# spare factor take over a single column.
RANK_ITERATIONS = 3
# With fewer columns for each factor, a fit's uniquenesses say little about those of a lower rank.
COLUMNS_PER_FACTOR_TO_TRUNCATE = 2.5
# A column is in two heaps if kurtosis − skewness² − 1 is below this. That is 0 for two points, 0.8
# for a uniform column and 2 for a Gaussian one, and a hundred Gaussian rows almost never reach it.
TWO_HEAPS, FEWEST_ROWS_FOR_HEAPS, MOST_ROWS_FOR_HEAPS = 0.65, 100, 400
# Such a column counts at most so many times in the principal components.
MOST_EMPHASIS = 4.0


def highest_rank(n_columns: int, n_rows: int) -> int:
    """A third of a component's rows, and no more parameters than a full covariance (Ledermann)."""
    identified = int(n_columns + (1 - math.sqrt(8 * n_columns + 1)) / 2)
    return max(min(identified, n_rows // 3), 1)


# The graph of neighbours.

# Among so many landmarks of its own cluster, a row has several that are nearer than any other's.
LANDMARKS_PER_COMPONENT, FEWEST_LANDMARKS, N_NEAREST = 50, 1_000, 5
FARTHEST_CELL = 6.0  # Robust standard deviations, so that no single cell sets a row's direction.
# Rounds of steps along the graph. Forty steps leave a hundredth of an eigenvalue of 0.9.
GRAPH_ROUNDS, GRAPH_STEPS = 8, 5
# The tightest of three k-means partitions of its eigenvectors.
GRAPH_EFFORT = Effort(3, by_inertia=True)
