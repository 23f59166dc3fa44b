"""The indexing service: the catalog, which is the system of record, and the vector index."""
