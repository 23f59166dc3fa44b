"""Browsing a collection without a query: clustering, outlier detection and 2-D maps."""
