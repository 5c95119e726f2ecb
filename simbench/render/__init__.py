"""Truth to pixels."""
