"""Descriptors that compare the spatial layout of regions."""
