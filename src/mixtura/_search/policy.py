"""Every threshold of the search, each with its reason.

Effort is counted in work, the multiply-adds of one pass, which follows from the shape alone. No
clock is read, so a seed fixes the result.
"""

import math
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.families import Family

# The sample.

# Each component should have this many rows, and eight times those that just determine it.
_ROWS_PER_COMPONENT, _TIMES_NEEDED = 150, 8
# A first sample shows a cluster of 1% by 20 rows. A large one shows it by 80, and any smaller one
# is found through the unlikely rows. A table that dwarfs both can afford a fiftieth of itself.
_FIRST_SAMPLE, LARGE_SAMPLE, _SAMPLE_OF_HUGE_TABLE = 2_000, 8_000, 20_000
# Overlapping components say less per row, and on a small sample would fit its noise.
_ROWS_PER_PARAMETER, _MOST_SAMPLE_CELLS = 20, 1 << 20
# Components overlap if a second draw from γ would take this share of all rows from theirs.
# Where runs are cheap, slight overlap is reason enough to follow up starts that disagree.
OVERLAP, SLIGHT_OVERLAP = 0.15, 0.008
# Where a component is spare on that sample, one of so many times the rows may show its use.
# The table must be four times as long again. So many failed rounds end the moves there.
CLOSER_LOOK, CLOSER_PATIENCE = 5, 2
# So many of a large table's least likely rows may join its sample: enough to place a component.
N_UNLIKELY = 200


def rows_to_explore(K: int, rows_needed: float) -> int:
    return K * math.ceil(_TIMES_NEEDED * rows_needed)


def first_sample_size(n_rows: int, K: int, rows_needed: float) -> int:
    by_components = max(K * _ROWS_PER_COMPONENT, rows_to_explore(K, rows_needed))
    return max(_FIRST_SAMPLE, by_components, min(n_rows // 100, _SAMPLE_OF_HUGE_TABLE))


def large_sample_size(n_rows: int, n_columns: int, n_parameters: int) -> int:
    wanted = min(_ROWS_PER_PARAMETER * n_parameters, n_rows // 4, _MOST_SAMPLE_CELLS // n_columns)
    return max(
        min(LARGE_SAMPLE, 4 * _MOST_SAMPLE_CELLS // n_columns),
        wanted,
        min(n_rows // 50, _SAMPLE_OF_HUGE_TABLE),
    )


def surprising_depth(n_rows: int) -> float:
    """How far below the lowest percentile of log p(x) a row must lie to ask for a component.

    A Gaussian's log density has an exponential tail, whose mean is 1 in two columns and grows
    slowly with more. So the deepest of n rows lies about log(n / 100) below; this allows thrice it.
    """
    return 3 * math.log(max(n_rows / 100, 1)) + 8


# Starts and moves.

# Starts and moves see wider tables in their leading principal components. K means span K − 1
# dimensions, and a few more allow for noise.
MOST_PLAIN_COLUMNS, SPARE_COORDINATES, MOST_COORDINATES = 24, 6, 40
# Under a shared covariance and a prior, every handful of outlying rows is an optimum. So many more
# starts tell them apart.
STARTS_UNDER_A_PRIOR = 32
# The partition has settled enough for EM to take over.
LLOYD_ITERATIONS = 10
# Of the rows, at the start. Noise that starts small cannot win rows back from a stretched Gaussian.
NOISE_SHARE = 0.15
# A component is split across one of its longest axes, or across its shortest, which is where
# parallel clusters show.
N_LONG_AXES = 3
# The pairs that are considered for merging are each component with so many of its nearest.
N_NEIGHBOURS = 3
# From so many on, components are first placed under one covariance, and fewer are inserted at
# single rows: among many clusters, a split finds a missed one more surely.
MANY_COMPONENTS = 10
# A component is inside another if that is so many times as wide, and a lead is more than noise
# from so many standard errors, the usual 5% level.
CLEARLY_WIDER, SIGNIFICANT = 1.5, 2.0
# Between adding components and merging as many away, so that the new ones can show their worth.
SETTLING_ITERATIONS = 4
# Of the perturbations, this share leave every component in its place.
SHARE_OF_TILTS = 0.4
# A row with at most this responsibility has no say in how a component is split.
NEGLIGIBLE = 0.01
# So many of a component's rows show whether two clusters cross in it: 25 for each product of 24
# columns.
ROWS_FOR_A_CROSSING = 8_000
# A component looks wrong beyond this Jarque–Bera statistic. It is χ² with two degrees of freedom,
# with a longer tail on few rows: a Gaussian exceeds 25 on about one axis in 500.
MISFIT = 25.0
# Two runs reach the same optimum if they end within so many tolerances of each other.
AGREEMENT = 3
# This share of the first starts, and so many at least, settle a fit that is contested.
AGREEING_SHARE, FEWEST_AGREEING = 0.8, 3
# An optimum that so many starts have reached is unlikely to hide a better one that starts can find.
CONFIRMING_STARTS = 8
# A partition is clear if its rows' largest responsibilities are at least this on average.
CLEAR_PARTITION = 0.98
# A component is spare if merging it away loses less than this for each of its parameters. Fitting
# noise earns a half each, and the bound that estimates the loss overstates it.
SPARE_GAIN = 3.0
# Variational Bayes keeps a component untested if its loss is so many times what the BIC charges.
PLAINLY_NEEDED = 3.0
# Where the best optimum only gives a start to another fit, so many failed rounds end the moves.
BRIEF_PATIENCE = 1
# A run that is only being ranked stops here, even if it still creeps upward.
MOST_ITERATIONS = 100
# After the first few, a run goes on only if so many times its last two gains would make it lead.
FIRST_ITERATIONS, GAIN_MULTIPLIER = 4, 8
LIGHT_BATCH = 3e6  # With less work in a pass of all its runs, stopping to compare them costs more.
# Entries of γ that moves hold at once. A single candidate with more is left as its starts found it.
MOST_RESPONSIBILITIES = 1 << 25
RESPONSIBILITIES_AT_ONCE = 1 << 20
# Tables that are fitted together have at most so many rows each, and so many entries of γ in all.
MOST_ROWS_IN_A_STACK, ENTRIES_OF_A_STACK = 1_300, 1 << 17


class Effort(NamedTuple):
    n_starts: int  # At first.
    n_more: int = 0  # Starts in each later round.
    n_perturbations: int = 0  # In each round.
    n_moves: int = 0  # Splits and merges in each round.
    patience: int = 0  # Rounds in a row that may fail, where several starts confirm the best fit.
    most_patience: int = 0  # Where they do not.
    lloyd_iterations: int = LLOYD_ITERATIONS
    is_cheap: bool = False  # Runs cost less than finding out whether they are worth making.
    by_inertia: bool = False  # EM runs only from the tightest of the partitions.


def effort(work: float, K: int) -> Effort:
    """Return the effort for a pass of this work. Each move mends one place, so K adds patience."""
    patience = 1 + min(K // 4, 2)
    if work < 2e5:
        n_starts = min(4 * K - 2, 12)
        return Effort(n_starts, 12, 24, 6, 1, most_patience=3, lloyd_iterations=1, is_cheap=True)
    if work < 2e6:
        return Effort(3, 6, 12, 3, patience, patience + 2, lloyd_iterations=3)
    if work < 2e7:
        return Effort(2, 0, 0, 3, patience, patience)
    return Effort(3, 0, 0, 1, patience + 1, patience + 1, by_inertia=True)


def ranking_tolerance(weight: Floats, unit: Floats, whole: bool) -> Floats:
    """Enough to rank optima. A sample's own noise makes finer differences meaningless."""
    return np.maximum(weight * (2e-5 if whole else 1e-4), 0.05 * unit)


# Hundreds of components.

# From so many, and from this work in a pass, moves would take minutes and each mend one place.
HUNDREDS, WORK_OF_HUNDREDS = 64, 5e7
# So many rows for each component show where it is. One that has fewer than three is merged first.
ROWS_TO_PLACE_A_COMPONENT, FEWEST_PLACED_ROWS = 40, 3
# Each round adds this share of K. Random centres miss a third of the clusters, and later rounds
# have ever fewer to find. Two iterations show which of the centres are redundant.
SHARES_OF_NEW_CENTRES, SETTLING_LLOYD_ITERATIONS = (0.5, 0.5, 0.25), 2
# Squared standard deviations in a column, beyond which an outlier would draw every new centre.
FARTHEST_FOR_A_CENTRE = 25.0
# Of a column in one round. A narrow column draws more centres, which would narrow it without end.
MOST_RESCALING = 1.5
# Then EM splits a quarter of the components, twice. Six iterations part two clusters from halves
# that start one standard deviation apart.
ROUNDS_OF_SPLITS, SHARE_OF_SPLITS, SETTLING_OF_SPLITS, OFFSET_OF_HALVES = 2, 0.25, 6, 0.5
# Clusters differ in size far more than in variance, so variance to this power, times rows, ranks
# the components that may cover two.
WIDTH_AGAINST_ROWS = 10
# Of the typical variance. It keeps a component on a few rows from looking worth its place.
RIDGE_OF_MERGES = 0.05


def least_gain_of_hundreds(n_parameters: float, weight: float) -> float:
    """Of an iteration. Hundreds of components creep on for thousands of them, mostly by fitting
    noise, which earns a half for each parameter. So EM stops at a hundredth of that, and no
    sooner than at half of scikit-learn's gain per row."""
    return min(5e-3 * n_parameters, 5e-4 * weight)


# Components that may be spurious.

# A component sits on one tied value if spreading the ties would raise its variance so many times.
# Between the optima of one model, only such a component is denied its credit for ties.
ON_A_STEP = 20.0

# With less than so many times the rows that determine it, a covariance mostly fits their noise.
TIMES_NEEDED_TO_TRUST = 2
# So few rows can look narrow by chance in any number of columns.
FEW_ROWS = 10
# A component whose standard deviation is so many times that of its rows does not describe them.
STRETCHED = 2.0
# A component with too few rows for its covariance is flat in some directions, at no cost. It is
# widened until it gains only this share of what the BIC charges for it, so that it cannot win one.
STARVED_GAIN = 0.5

# The choice of model.

# Up to here the diagonal families run in one batch with the others, in the dense form, so that they
# can pass fits to them. On more columns that would multiply their cost.
MOST_COLUMNS_OF_ONE_BATCH = 12
# So many families find much for each other. They share one start of each kind, if passes allow.
MANY_VARIANTS, STARTS_OF_MANY_VARIANTS = 5, 6
# With column types, a prior, or more than so many correlated columns, a step takes several times as
# long. The families then share fewer starts, and only each size's best passes its fit on.
MANY_CORRELATED_COLUMNS, STARTS_WITH_DEAR_STEPS = 20, 2
# Rounds in which the cells of a search pass their fits to their neighbours.
N_EXCHANGES = 4
# Two fits are taken for the same partition if their sorted weights differ by less than this in all.
ALIKE = 0.03
# The best cells get the moves and the tolerance of a single fit.
N_CONTENDERS, MOST_ITERATIONS_OF_LEADERS = 6, 1_000
N_IMPROVED_WITH_DEAR_STEPS = 2  # With many families and dear steps, fewer get the moves.
# The others stop within this log-likelihood of their optimum, far below any gap that matters.
TOLERANCE_OF_OTHERS, MOST_ITERATIONS_OF_OTHERS = 5e-3, 40
# Differences of a criterion (Kass and Raftery 1995): hardly worth a mention, and very strong.
CLOSE, DECISIVE = 2.0, 10.0
# The work that a default search may spend on one pass over all its cells. It makes about a hundred.
SEARCH_BUDGET = 3e9
# The families that a short budget is spent on: the diagonal ones, the most general, then the rest.
_PRIORITIES = (
    *("VVI", "VII", "EEI", "EII", "VEI", "EVI"),
    *("EEE", "VVV", "VEE", "EVV", "VEV", "EEV", "VVE", "EVE"),
)


def priority(name: str) -> int:
    return _PRIORITIES.index(name) if name in _PRIORITIES else 0


def work_of_component(family: Family, n_rows: int, d: int) -> float:
    """In a pass and its M step. A factorisation runs some ten times slower than the pass does, an
    eigendecomposition has ten times its work, and shared axes take d matrix products."""
    if family.is_diagonal:
        return n_rows * (30 + 3 * d)
    cubes = {"EEV": 30, "VEV": 30, "EVE": 12 * d, "VVE": 12 * d}.get(family.name, 4)
    return n_rows * (30 + d * (d + 3)) + cubes * d**3


def search_sample_size(n_rows: int, n_columns: int, K: int) -> int:
    return max(large_sample_size(n_rows // 2, n_columns, 0), K * _ROWS_PER_COMPONENT)


# A race of sizes and families.

# The first three of these that a batch has scout the sizes, and the first probes the largest.
SCOUTS = ("EEE", "VVV", "VVI", "EEI")
# So many sizes start together, and later ones follow up to so many past the leader.
FIRST_SIZES, SIZES_PAST_LEADER = 4, 2
# An open-ended range goes on by these steps, and then one size at a time around the best of them.
FURTHER_SIZES = (12, 16, 20, 25, 30)
# So many cells contend at most, and half as many where passes are dear. They trail by less than a
# decisive difference and this for each of the leader's parameters, since optima of real tables
# differ that much. So many of them get the moves of a single fit.
N_RACERS, MARGIN_PER_PARAMETER, N_POLISHED = 8, 2.5, 3
# A new size has so many starts. It has few if passes are dear, and so has a new family near the
# leader if they are not.
STARTS_IN_A_RACE, FEW_STARTS = 3, 2
# A heat is one batch of runs. Those that creep on for longer change no rank that matters.
ITERATIONS_IN_A_RACE, MOST_HEATS = 25, 24
MOST_ITERATIONS_OF_LAGGARDS = 10  # At the end, for a cell that is only reported.
# A parameter that gains this much on a sample gains on the other rows too, where the criterion
# charges next to nothing for each row. Fitting noise earns one, and a chance optimum two or three.
CHARGE_ON_A_SAMPLE = 4.0

# The last passes.

# Weights this close are equal, up to what convergence leaves, and must not decide the order.
EQUAL_WEIGHTS = 1e-6
# Each parameter beyond so many adds this to the tolerance, which leaves it about a fiftieth of
# its standard error from the optimum.
MANY_PARAMETERS, TOLERANCE_PER_PARAMETER = 2_000, 2e-4
# A smaller max_iter asks for just those few steps, as in a loop of warm starts.
ENOUGH_TO_EXPLORE = 20
# An early leap can cross to another optimum. Where passes are cheap, a given start goes without.
PLAIN_ITERATIONS_FROM_A_START, FEW_ROWS_FOR_A_START = 50, 10_000


def m_step_cycles(n_rows: int, n_columns: int, exact: bool) -> int:
    """Of the covariance rules that have no closed form. One costs as much as a pass over about
    100 rows per column, and EM goes on from where it stops, so only long passes wait for more."""
    return 12 if exact else min(1 + n_rows // (1000 * n_columns), 12)


# Cells times components. A fit with fewer wakes no thread, so it need not set any up.
FIT_WITHOUT_THREADS = 1_000
# With less than this, NumPy finishes a dozen fits sooner than compiled code loads from its cache.
TINY_FIT = 1e5
