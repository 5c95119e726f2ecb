"""Clay vessels on a table, and the hand and handheld robot above them. z is up."""
