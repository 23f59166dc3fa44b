"""The annotation service: label prediction from examples or label text, and concept search."""
