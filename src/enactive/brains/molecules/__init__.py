"""Actor molecules: graphs of atoms over a shared memory (Fernando, Vasas and Churchill 2013)."""

from enactive.brains.molecules.atoms import Atom, Linear, Motor, Oscillator, Sensor, Sum
from enactive.brains.molecules.molecule import Molecule
from enactive.brains.molecules.primitives import Discrete, Rhythmic

__all__ = [
    "Atom",
    "Discrete",
    "Linear",
    "Molecule",
    "Motor",
    "Oscillator",
    "Rhythmic",
    "Sensor",
    "Sum",
]
