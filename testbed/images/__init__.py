"""How an image gets from the engine to the nodes."""
