"""What all readers share: text, CSV, JSON, NumPy and MATLAB files, and messages that name them."""
