"""Pictures of results. matplotlib is slow to load, so import these only to draw."""
