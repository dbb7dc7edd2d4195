"""Stand-ins for what cannot run without a GPU or a download."""
