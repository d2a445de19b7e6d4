"""The manifold network. Start at `classifier`, which goes from joints to class scores."""
