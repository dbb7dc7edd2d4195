"""Bringing environments up, and making sure that they go."""
