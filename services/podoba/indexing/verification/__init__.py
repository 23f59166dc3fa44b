"""The checks and repairs of `podoba verify` that need the catalog or the vector index."""
