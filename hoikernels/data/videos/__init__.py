"""Videos of a person and some objects, and their readers."""
