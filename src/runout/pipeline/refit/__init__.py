"""``runout refit``: repeat a model's study on newer data, and compare the two models."""
