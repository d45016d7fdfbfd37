"""A pytest plugin that puts our estimators in the place of scikit-learn's."""

import sklearn.mixture

import mixtura

sklearn.mixture.GaussianMixture = mixtura.GaussianMixture
sklearn.mixture.BayesianGaussianMixture = mixtura.BayesianGaussianMixture
