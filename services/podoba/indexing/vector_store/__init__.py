"""The vector index: Qdrant Edge or a Qdrant server, behind one interface."""
