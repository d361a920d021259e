"""Fitting a policy to the aggregate of all labels so far."""
