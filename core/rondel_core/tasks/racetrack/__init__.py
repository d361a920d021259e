"""A car with inertia and range sensors on random closed circuits, and a scripted driver for it.

Lengths are in metres, times in seconds and angles in radians. Points and vectors in the plane are complex
numbers with y pointing down as on a screen, so a positive angle or steering input is to the right.
"""

from rondel_core.tasks.racetrack.driver import expert
from rondel_core.tasks.racetrack.environment import Racetrack

__all__ = ["Racetrack", "expert"]
