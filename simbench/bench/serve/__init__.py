"""Presents the simulated devices on their wire protocols, for a client to close the loop."""
