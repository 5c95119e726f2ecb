"""The stereo microscope: a picture on a table, clay on it, and tools above."""
