"""The layers of the manifold network."""
