"""Vessel avoidance on the bench: its set-up, its score and its record."""
