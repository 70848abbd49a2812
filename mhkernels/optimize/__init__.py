"""Climbing a function: the search for modes, maximum likelihood, profiles and grids."""
