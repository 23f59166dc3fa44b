"""Computer vision algorithms as pure functions on NumPy arrays, one method per module."""
