"""Training the shadow finders."""
