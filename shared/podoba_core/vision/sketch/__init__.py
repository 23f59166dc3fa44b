"""Sketch queries: stroke extraction, and the descriptors that compare sketches with photos."""
