"""Mixture models on JAX. The names here are the public interface; every module is private."""

from lcmjax import datasets
from lcmjax.data.read import read_data
from lcmjax.engine.devices import Devices
from lcmjax.enumeration.result import Enumeration
from lcmjax.enumeration.run import enumerate_classes
from lcmjax.errors import ConvergenceWarning, DataError, FitError, FitWarning
from lcmjax.families.assigned import Assigned
from lcmjax.families.categorical import Categorical
from lcmjax.families.custom import Distribution
from lcmjax.families.factor import Factor
from lcmjax.families.gaussian import Gaussian
from lcmjax.families.poisson import Poisson
from lcmjax.families.regression import Regression
from lcmjax.models.mixture import Mixture
from lcmjax.models.named import LCA, LPA
from lcmjax.models.transition import LTA
from lcmjax.models.two_level import TwoLevel
from lcmjax.results.comparison import blrt, compare, plot_profiles, vlmr
from lcmjax.results.fit import Fit
lazy from lcmjax.data.recode import dichotomize
lazy from lcmjax.description import describe
lazy from lcmjax.engine.cache import enable_cache
lazy from lcmjax.enumeration.invariance import invariance
lazy from lcmjax.estimator import MixtureEstimator as MixtureEstimator
lazy from lcmjax.loading import load
lazy from lcmjax.report.export import export
lazy from lcmjax.stepwise.run import three_step, two_step
lazy from lcmjax.studies.analysis import Analysis
lazy from lcmjax.studies.population import Population
lazy from lcmjax.studies.study import Study

__version__ = "0.1.0"

__all__ = [
    "LCA",
    "LPA",
    "LTA",
    "Analysis",
    "Assigned",
    "Categorical",
    "ConvergenceWarning",
    "DataError",
    "Devices",
    "Distribution",
    "Enumeration",
    "Factor",
    "Fit",
    "FitError",
    "FitWarning",
    "Gaussian",
    "Mixture",
    "Poisson",
    "Population",
    "Regression",
    "Study",
    "TwoLevel",
    "blrt",
    "compare",
    "datasets",
    "describe",
    "dichotomize",
    "enable_cache",
    "enumerate_classes",
    "export",
    "invariance",
    "load",
    "plot_profiles",
    "read_data",
    "three_step",
    "two_step",
    "vlmr",
]


def __dir__() -> list[str]:
    """Without `MixtureEstimator`, which `help` would import, and which needs the optional scikit-learn."""
    return [*__all__, "__version__"]
