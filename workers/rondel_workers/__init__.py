"""Rollout, expert and trainer workers, and the pools that run them."""
