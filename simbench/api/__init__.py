"""Samples, estimates, commands, protocols and errors: all that an algorithm may know."""
