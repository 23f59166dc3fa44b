"""Attribute words for regions, concepts defined from them, and the queries that use both."""
