"""Angiograms to en-face maps, shadows and measures of perfusion."""
