"""The segmentation service, which extracts regions and scores region-based queries."""
