"""What a model's inputs were like in training, and whether new inputs differ."""
