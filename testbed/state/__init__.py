"""What is recorded of an environment, and who may work on it."""
