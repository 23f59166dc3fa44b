"""Distance functions for vectors and for weighted sets."""
