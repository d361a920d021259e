"""Learners: the networks, their checkpoints, and the player that acts with them."""
