"""Names, starts and bounds: from what the user gives to one flat vector."""
