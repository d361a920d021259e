"""Clone a short recording, then correct the car yourself where it leaves the track.

    python examples/demos_then_corrections.py

Open the printed link. The learner drives, and an arrow key takes over.
"""

import numpy as np

import rondel
from rondel_core.tasks.racetrack import Racetrack, expert


def record(steps=300):
    """The task's scripted driver stands in for a log of your own."""
    env, observations, actions = Racetrack(), [], []
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        observations.append(observation)
        actions.append(expert(observation[None])[0])
        observation, *_ = env.step(actions[-1])
    return {"observations": np.array(observations), "actions": np.array(actions)}


if __name__ == "__main__":
    result = rondel.run("racetrack", demos=record(), expert="human", workers=0, out="runs/corrected")
    count = rondel.export_data(result.folder, "corrections.npz", corrections=True)
    print(f"{count} corrections are in corrections.npz")
