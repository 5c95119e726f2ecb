"""Searches over many episodes: for the highest safe speed, and for a failure."""
