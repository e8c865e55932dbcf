"""A survey of plant data: what happened, where, and whether it can support a model."""
