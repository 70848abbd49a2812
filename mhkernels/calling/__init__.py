"""How the user's function is called, compiled or not: from a point to a row of numbers."""
