"""Information measures on time series. See docs/information.md.

Every measure takes arrays, lists, pandas or xarray objects and the keywords in `Options`, and
returns a `Result` with `bits`, `nats` and `p_value`.
"""

from enactive.info.batches import over_time, score_population
from enactive.info.estimators.base import Estimator
from enactive.info.estimators.discrete import Binned, Discrete, Ordinal
from enactive.info.estimators.gaussian import Gaussian
from enactive.info.estimators.kernel import Kernel
from enactive.info.estimators.ksg import KSG
from enactive.info.matrices import Matrix, pairwise
from enactive.info.measures.correlation import correlation_entropy, generalised_excess_entropy
from enactive.info.measures.decomposition import Decomposition, decomposition
from enactive.info.measures.dynamics import (
    active_storage,
    excess_entropy,
    granger_causality,
    predictive_information,
    transfer_entropy,
)
from enactive.info.measures.increments import increment_information
from enactive.info.measures.morphology import mc_mi, mc_w, obstacle_entropy
from enactive.info.measures.shannon import (
    conditional_entropy,
    entropy,
    information_distance,
    mutual_information,
)
from enactive.info.measures.structure import (
    complexity,
    information_coverage,
    integration,
    multi_information,
    sensorimotor_information,
)
from enactive.info.options import Options
from enactive.info.parsing import Angles
from enactive.info.poses import Poses
from enactive.info.result import Result
from enactive.info.selection import choose_delay, choose_history, infer_network
from enactive.info.trajectories import read_trajectory

__all__ = [
    "KSG",
    "Angles",
    "Binned",
    "Decomposition",
    "Discrete",
    "Estimator",
    "Gaussian",
    "Kernel",
    "Matrix",
    "Options",
    "Ordinal",
    "Poses",
    "Result",
    "active_storage",
    "choose_delay",
    "choose_history",
    "complexity",
    "conditional_entropy",
    "correlation_entropy",
    "decomposition",
    "entropy",
    "excess_entropy",
    "generalised_excess_entropy",
    "granger_causality",
    "increment_information",
    "infer_network",
    "information_coverage",
    "information_distance",
    "integration",
    "mc_mi",
    "mc_w",
    "multi_information",
    "mutual_information",
    "obstacle_entropy",
    "over_time",
    "pairwise",
    "predictive_information",
    "read_trajectory",
    "score_population",
    "sensorimotor_information",
    "transfer_entropy",
]
