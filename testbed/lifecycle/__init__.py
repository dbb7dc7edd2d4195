"""The verbs that act on a live environment."""
