"""Objects in a cluster: which are ours, and how they are applied and deleted."""
