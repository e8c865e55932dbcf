"""What the inputs mean: roles, joins, labels, valid values, leaks and drift.

Import from the modules and subpackages, so that scoring loads only what it needs.
"""
