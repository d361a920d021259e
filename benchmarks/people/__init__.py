"""Simulated people, who reach a run only as its console does."""
