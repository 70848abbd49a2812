"""Tests of the scalar functions."""
