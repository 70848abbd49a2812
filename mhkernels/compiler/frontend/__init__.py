"""Specialises bytecode to the types of its data, and rewrites array operations as loops."""
