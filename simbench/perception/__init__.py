"""Samples to estimates."""
