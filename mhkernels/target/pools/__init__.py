"""Evaluating the function on the workers of a thread, process or Dask pool."""
