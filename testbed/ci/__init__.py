"""Test suites, and the matrix that runs them."""
