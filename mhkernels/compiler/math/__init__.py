"""Scalar functions that inline into compiled loops and vectorise there."""
