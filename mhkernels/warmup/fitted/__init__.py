"""The fitted proposal in NumPy: drawing from it in bulk, and learning it from a sample."""
