"""Texture descriptors and the transforms that they share."""
