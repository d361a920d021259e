"""Imitation learning with no network, SQL or Ray."""
