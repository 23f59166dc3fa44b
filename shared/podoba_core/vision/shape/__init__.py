"""Silhouette extraction, contour geometry and shape descriptors."""
