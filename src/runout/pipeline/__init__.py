"""The steps that every question shares, from its options to a saved result and to scoring."""
