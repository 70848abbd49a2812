"""From the user's function to one C-callable evaluator."""
