"""Leonardo's DeStripe: a small graph network fitted to each slice. Light runs along the rows."""
