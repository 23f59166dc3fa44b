"""Color descriptors, color spaces and the parser of color queries."""
