"""From mapped models to rankings: which pairs are missing, who computes them, and what methods conclude."""
