"""Relevance feedback: ranking by the images that a user judges relevant or irrelevant."""
