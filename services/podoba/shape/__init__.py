"""The shape service, which handles outlines, sketches and spatial relations between regions."""
