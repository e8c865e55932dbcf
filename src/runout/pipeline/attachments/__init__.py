"""Recordings and pictures as inputs, for every question that takes them."""
