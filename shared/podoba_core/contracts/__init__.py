"""Data models that cross a process or storage boundary, and the error classes."""
