"""All that touches the machine: programs, downloads, the container engine and the cluster."""
