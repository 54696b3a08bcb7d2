"""From the user's own IDs to input IDs: finding the nodes, and joining the edges to them."""
