"""Descriptors that summarize an image's features by clustering, codebooks or pyramids."""
