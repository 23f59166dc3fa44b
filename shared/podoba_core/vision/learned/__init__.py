"""Descriptors that are computed by pretrained neural networks."""
