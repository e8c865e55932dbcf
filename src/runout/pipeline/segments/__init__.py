"""``--by``: one study for each product, line or component. Each of these is a segment."""
