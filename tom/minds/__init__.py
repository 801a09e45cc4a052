"""Agent models, and the observers that invert them."""
