"""The thresholds for classifying, detecting outliers and regression, each with its reason."""

# Rows that are held out.

# A fit that lacks a tenth of the rows predicts nearly as well as the whole one, and no better.
# With many small components it is worse enough to lower the rate, so cheap fits lack a twentieth.
FOLDS_TO_CALIBRATE, ROUGH_FOLDS_TO_CALIBRATE = 10, 20
# From so many held-out rows, a rate of 1% has a standard error of a tenth of itself. At a lower
# rate, as many of them should lie beyond the threshold.
ENOUGH_TO_CALIBRATE, ENOUGH_ALARMS = 10_000, 100
# A value is a pile if it could give a row to every fold, and holds this share of the weight.
PILE_ROWS, PILE_SHARE = FOLDS_TO_CALIBRATE, 0.01
# A table of patterns and their counts is dealt into folds as about so many rows at most.
MOST_COPIES = 2 * ENOUGH_TO_CALIBRATE
# A component with a smaller share, and only a few rows, holds strays and vouches for no row.
STRAY_SHARE = 0.02
# EM stops at this gain for each row. What is left would fit those rows and predict no others.
TOLERANCE = 1e-4

# The columns.

# So many rows tell the columns apart, for their order.
ROWS_TO_ORDER = 20_000
# With fewer values, a transform would fit the steps between them.
FEWEST_VALUES_TO_BEND = 20
# By the deciles, a lognormal column with σ = 0.16 has the first skew, and with σ = 0.5 the second.
SKEW_FOR_LOGARITHMS, SKEW_TO_BEND = 0.1, 0.3
# A transform must lower −2 log L by so much for each row, as the logarithm does from σ = 0.18.
GAIN_OF_A_SCALE = 0.05

# The choice of model, by its loss on held-out rows.

# Five folds rank models about as well as ten, at half the cost. So many rows show any gain that
# would matter, and a sample of five times as many supports the largest size below.
FOLDS_TO_CHOOSE, ENOUGH_TO_CHOOSE = 5, 2_000
# The larger K is, the less one component more or less changes a prediction.
SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# So many sizes in a row may fail. One is too few: two components fit a ring no better than one.
PATIENCE = 2
# Six usual starts, and two that use one column each, which is where branches and levels show.
ROUGH_STARTS = 8
# Fits with gaps or other types are many times slower. With more components, any start will do.
DEAR_STARTS, FEW_COMPONENTS = 1, 4
# With this share of complete rows, a rough fit does without the others.
MOSTLY_COMPLETE = 0.75
# So many held-out rows show a gain in log p(x) that would matter.
ENOUGH_FOR_A_DENSITY = 300
# A richer model must lead by so many standard errors, and by this loss for each row.
LEAD, LEAST_GAIN = 1.0, 2e-3
# A finer density ranks rows hardly better, and its tails vary more from one fit to the next.
LEAST_GAIN_OF_A_COLUMN = 0.02
# A component needs so many rows to have a place of its own. A prior gives it a shape.
ROWS_PER_COMPONENT = 5
# Beyond so many columns for each of its rows, a dense component costs much and rarely wins.
COLUMNS_PER_ROW = 4
# A loss so far beyond this quantile of them all is a stray row's, and counts in logarithms.
USUAL_SHARE, STRAY_LOSS = 0.95, 5.0
# Each weight of the shrinkage moves by these factors, within these bounds, while it gains so much.
SHRINKAGE_STEPS, SHRINKAGE_BOUNDS, SHRINKAGE_GAIN = (16.0, 4.0), (1e-6, 1e6), 5e-4
# An independent column starts with so many imaginary rows in each component.
FIRST_ROWS_OF_LEVELS = 4.0
# On more columns, the factorisations of dense covariances would take minutes.
MOST_DENSE_COLUMNS = 300

# Regression.

# Of a predictor's floor. At its full height, it would flatten the slope of a rare indicator.
FLOOR_OF_PREDICTORS = 1e-4
# Of each variance. A row that just breaks an exact relation between predictors is not far outside.
THICKNESS = 0.01
# The central intervals whose coverage the spread is matched to, and the bounds of its factor.
COVERAGES, SPREAD_BOUNDS = (0.8, 0.85, 0.9, 0.95), (0.5, 4.0)

# Classification.

# The BIC finds a class's modes, under these families.
FAMILIES = ("EEI", "EEE", "VVV")
# A mode needs a row for every two columns, up to so many.
ROWS_OF_A_WIDE_MODE = 30
# Modes that part in only one of many columns show in no principal component.
N_BIMODAL_COLUMNS = 4
# The search for them sees so many of a class's rows.
ROWS_OF_A_CLASS = 2_000
# The joint fit starts at the modes, so it has only their borders and their shapes left to settle.
MOST_ITERATIONS = 30
# With so many imaginary rows for each real one, a covariance is nearly the pooled one.
NEARLY_TIED = 4
# From Bayes' rule itself to where hardly more than the classes' shares is left.
TEMPERATURES = tuple(2 ** (step / 3) for step in range(25))
# No label is taken as surer than this, so that a wrong one cannot decide the choice of model.
LABEL_NOISE = 1e-3
# More modes must lead by so many standard errors, since the held-out rows helped to place them.
LEAD_OF_MODES = 2.0
