"""The thresholds for classifying, detecting outliers and regression, each with its reason."""

# Rows that are held out.

# A fit that lacks a tenth of the rows predicts nearly as well as the whole one, and no better.
FOLDS_TO_CALIBRATE = 10
# From so many held-out rows, a rate of 1% has a standard error of a tenth of itself. At a lower
# rate, as many of them should lie beyond the threshold.
ENOUGH_TO_CALIBRATE, ENOUGH_ALARMS = 10_000, 100
# A value is a pile if it could give a row to every fold, and holds this share of the weight.
PILE_ROWS, PILE_SHARE = FOLDS_TO_CALIBRATE, 0.01
# A component with a smaller share, and only a few rows, holds strays and vouches for no row.
STRAY_SHARE = 0.02
# EM stops at this gain for each row. What is left would fit those rows and predict no others.
TOLERANCE = 1e-4
