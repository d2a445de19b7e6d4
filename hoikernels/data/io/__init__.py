"""What all readers share: bytes, text, JSON and `.npz` files, and messages that name the file."""
