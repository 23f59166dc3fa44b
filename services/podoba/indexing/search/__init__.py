"""Searches that read the vector index and the catalog."""
