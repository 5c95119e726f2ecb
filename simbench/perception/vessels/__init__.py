"""Stereo pairs to vessel models."""
