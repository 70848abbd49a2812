"""Reverse-mode differentiation of the IR. Start with `gradient.py`."""
