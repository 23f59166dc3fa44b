"""Image segmentation algorithms, and the descriptors and queries that use their regions."""
