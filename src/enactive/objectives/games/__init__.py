"""Games: objectives that can themselves evolve (Fernando and Churchill's notes of 2013)."""

from enactive.objectives.games.game import Game
from enactive.objectives.games.goals import GoalGame, MoleculeGame
from enactive.objectives.games.structure import (
    ClusterGame,
    PCAGame,
    PredictiveGame,
    SensorimotorGame,
)

INFORMATION_GAMES: tuple[type[Game], ...] = (SensorimotorGame, PredictiveGame, ClusterGame, PCAGame)
KINDS: tuple[type[Game], ...] = (MoleculeGame, GoalGame, *INFORMATION_GAMES)

__all__ = [
    "INFORMATION_GAMES",
    "KINDS",
    "ClusterGame",
    "Game",
    "GoalGame",
    "MoleculeGame",
    "PCAGame",
    "PredictiveGame",
    "SensorimotorGame",
]
