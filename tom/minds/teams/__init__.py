"""The team games: simulated partners, and an AI that plans against what they may think."""
