"""The truth: retina, needle, eye motion and robot."""
