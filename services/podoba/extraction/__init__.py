"""The extraction service, which scans directories, decodes images and computes signatures."""
