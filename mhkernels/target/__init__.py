"""The target: from the user's function, start and bounds to one C-callable evaluator."""
