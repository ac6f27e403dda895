"""Any MJCF or URDF model as a World. Importing this package imports MuJoCo."""

from enactive.worlds.physics.world import Physics

__all__ = ["Physics"]
