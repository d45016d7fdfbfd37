"""scikit-learn's estimator interface. The only place that imports scikit-learn."""
