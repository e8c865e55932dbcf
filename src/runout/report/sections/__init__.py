"""Sections of a report that every question with held-out predictions shares."""
