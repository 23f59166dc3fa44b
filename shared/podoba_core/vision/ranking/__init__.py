"""Graph-based re-ranking, descriptor weight learning and retrieval metrics."""
