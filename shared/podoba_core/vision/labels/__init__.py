"""Multi-label classifiers that learn from labeled example images."""
