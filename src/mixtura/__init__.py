"""Mixture models seen through their latent variable.

The names below are the whole public interface. Each is imported when first used, since the command
line must answer at once, and scikit-learn alone takes a second to load.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mixtura import _forks  # noqa: F401  It must see every fork.
from mixtura._version import __version__ as __version__

if TYPE_CHECKING:
    from mixtura._estimators.adaptation import adapt as adapt
    from mixtura._estimators.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from mixtura._estimators.classifier import MixtureClassifier as MixtureClassifier
    from mixtura._estimators.gaussian import GaussianMixture as GaussianMixture
    from mixtura._estimators.many import fit_many as fit_many
    from mixtura._estimators.markov import HiddenMarkovModel as HiddenMarkovModel
    from mixtura._estimators.mixed import MixtureModel as MixtureModel
    from mixtura._estimators.outliers import MixtureOutlierDetector as MixtureOutlierDetector
    from mixtura._estimators.regressor import MixtureRegressor as MixtureRegressor
    from mixtura._estimators.repeated import GrowthMixture as GrowthMixture
    from mixtura._estimators.repeated import LatentClassRegression as LatentClassRegression
    from mixtura._estimators.search import GaussianMixtureSearch as GaussianMixtureSearch
    from mixtura._inference.comparison import ModelComparison as ModelComparison
    from mixtura._inference.comparison import compare_models as compare_models
    from mixtura._inference.covariates import CovariateEffects as CovariateEffects
    from mixtura._inference.covariates import relate_covariates as relate_covariates
    from mixtura._inference.cutoffs import CutOffs as CutOffs
    from mixtura._inference.cutoffs import cut_offs as cut_offs
    from mixtura._inference.dependence import bivariate_residuals as bivariate_residuals
    from mixtura._inference.errors import StandardErrors as StandardErrors
    from mixtura._inference.errors import standard_errors as standard_errors
    from mixtura._inference.invariance import InvarianceTest as InvarianceTest
    from mixtura._inference.invariance import invariance_test as invariance_test
    from mixtura._inference.likelihood_ratio import LikelihoodRatioTest as LikelihoodRatioTest
    from mixtura._inference.likelihood_ratio import SequentialTests as SequentialTests
    from mixtura._inference.likelihood_ratio import bootstrap_lrt as bootstrap_lrt
    from mixtura._inference.likelihood_ratio import sequential_lrt as sequential_lrt
    from mixtura._inference.merging import Clustering as Clustering
    from mixtura._inference.merging import MergedClusters as MergedClusters
    from mixtura._inference.merging import merge_components as merge_components
    from mixtura._inference.outcomes import OutcomeMeans as OutcomeMeans
    from mixtura._inference.outcomes import relate_outcomes as relate_outcomes
    from mixtura._inference.stability import Stability as Stability
    from mixtura._inference.stability import stability as stability
    from mixtura._io.table import Table as Table
    from mixtura._io.table import read_table as read_table
    from mixtura._model.covariates import ConditionalMixture as ConditionalMixture
    from mixtura._model.mixture import Mixture as Mixture
    from mixtura._model.mixture import load as load
    from mixtura._model.noise import Noise as Noise
    from mixtura._plots.animation import save_animation as save_animation
    from mixtura._plots.densities import plot_density as plot_density
    from mixtura._plots.densities import plot_marginals as plot_marginals
    from mixtura._plots.diagnostics import plot_convergence as plot_convergence
    from mixtura._plots.diagnostics import plot_criteria as plot_criteria
    from mixtura._plots.diagnostics import plot_entropy as plot_entropy
    from mixtura._plots.panels import plot_three_panels as plot_three_panels
    from mixtura._plots.profiles import plot_profiles as plot_profiles
    from mixtura._plots.relations import plot_covariates as plot_covariates
    from mixtura._plots.relations import plot_outcomes as plot_outcomes
    from mixtura._plots.scatter import plot_pairs as plot_pairs
    from mixtura._plots.scatter import plot_projection as plot_projection
    from mixtura._report.frames import models_table as models_table
    from mixtura._report.frames import profiles_table as profiles_table
    from mixtura._report.page import save_report as save_report
    from mixtura._schema.column import UnseenLevelWarning as UnseenLevelWarning
    from mixtura._search.criteria import SelectionWarning as SelectionWarning
    from mixtura._search.degeneracy import DegenerateFitWarning as DegenerateFitWarning
    from mixtura._steps import EMStep as EMStep
    from mixtura._steps import em_steps as em_steps

_HOMES = {
    "Mixture": "_model.mixture",
    "load": "_model.mixture",
    "Noise": "_model.noise",
    "EMStep": "_steps",
    "em_steps": "_steps",
    "GaussianMixture": "_estimators.gaussian",
    "GaussianMixtureSearch": "_estimators.search",
    "BayesianGaussianMixture": "_estimators.bayesian",
    "fit_many": "_estimators.many",
    "MixtureModel": "_estimators.mixed",
    "MixtureClassifier": "_estimators.classifier",
    "MixtureOutlierDetector": "_estimators.outliers",
    "MixtureRegressor": "_estimators.regressor",
    "LatentClassRegression": "_estimators.repeated",
    "GrowthMixture": "_estimators.repeated",
    "HiddenMarkovModel": "_estimators.markov",
    "ConditionalMixture": "_model.covariates",
    "adapt": "_estimators.adaptation",
    "relate_covariates": "_inference.covariates",
    "CovariateEffects": "_inference.covariates",
    "relate_outcomes": "_inference.outcomes",
    "OutcomeMeans": "_inference.outcomes",
    "cut_offs": "_inference.cutoffs",
    "CutOffs": "_inference.cutoffs",
    "stability": "_inference.stability",
    "Stability": "_inference.stability",
    "DegenerateFitWarning": "_search.degeneracy",
    "UnseenLevelWarning": "_schema.column",
    "SelectionWarning": "_search.criteria",
    "LikelihoodRatioTest": "_inference.likelihood_ratio",
    "bootstrap_lrt": "_inference.likelihood_ratio",
    "StandardErrors": "_inference.errors",
    "standard_errors": "_inference.errors",
    "compare_models": "_inference.comparison",
    "ModelComparison": "_inference.comparison",
    "sequential_lrt": "_inference.likelihood_ratio",
    "SequentialTests": "_inference.likelihood_ratio",
    "bivariate_residuals": "_inference.dependence",
    "invariance_test": "_inference.invariance",
    "InvarianceTest": "_inference.invariance",
    "Clustering": "_inference.merging",
    "MergedClusters": "_inference.merging",
    "merge_components": "_inference.merging",
    "Table": "_io.table",
    "read_table": "_io.table",
    "plot_three_panels": "_plots.panels",
    "plot_profiles": "_plots.profiles",
    "plot_pairs": "_plots.scatter",
    "plot_projection": "_plots.scatter",
    "plot_density": "_plots.densities",
    "plot_marginals": "_plots.densities",
    "plot_criteria": "_plots.diagnostics",
    "plot_convergence": "_plots.diagnostics",
    "plot_entropy": "_plots.diagnostics",
    "plot_covariates": "_plots.relations",
    "plot_outcomes": "_plots.relations",
    "save_animation": "_plots.animation",
    "models_table": "_report.frames",
    "profiles_table": "_report.frames",
    "save_report": "_report.page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mixtura' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mixtura.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
