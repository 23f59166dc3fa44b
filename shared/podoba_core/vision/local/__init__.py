"""Detection and geometric matching of local features."""
