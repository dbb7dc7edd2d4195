"""What `testbed init` finds and writes."""
