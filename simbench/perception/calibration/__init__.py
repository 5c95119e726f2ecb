"""Calibrations from measurements: cameras, their place in a tracker's frame, OCT, and delays."""
