"""The layers of the Graph Parsing Neural Network."""
