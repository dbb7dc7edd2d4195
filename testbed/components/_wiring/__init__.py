"""What the components share: checking arguments, and turning parts into steps and resources."""
