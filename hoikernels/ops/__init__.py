"""Public functions, each beside its fake kernel and its autograd."""
