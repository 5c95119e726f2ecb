"""The angiography trials: shadows against the truth, and the filter experiment."""
