"""Argument checks, processes, hashing and saving, for the rest of the package."""
