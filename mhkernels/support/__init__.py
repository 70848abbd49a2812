"""What every package may use: argument checks, the cache folder, Numba, and Ctrl-C."""
