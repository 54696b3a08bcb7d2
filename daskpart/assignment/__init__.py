"""Who owns each node."""
