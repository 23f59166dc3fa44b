"""Discovery, decoding and inspection of image files."""
