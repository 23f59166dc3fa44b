"""`podoba verify`: the order of its steps, and those that need the blob store."""
