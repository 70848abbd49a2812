"""Densities given as their summands: which depend on what, and the moves that this allows."""
