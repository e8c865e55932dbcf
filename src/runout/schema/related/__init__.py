"""Tables that relate to the units by a key: lookups, histories and blends."""
