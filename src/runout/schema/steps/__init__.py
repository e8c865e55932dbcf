"""Readings as series on even time steps, with the inputs that are known in advance."""
