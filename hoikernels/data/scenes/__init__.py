"""Images of people and objects, and the readers of their annotations."""
