"""A run from warm-up to verdict."""
