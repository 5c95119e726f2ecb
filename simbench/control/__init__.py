"""Estimates to commands."""
