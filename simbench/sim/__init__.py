"""Simulated devices: the world and the renderer behind the driver protocols."""
