"""What is worked out from a ranking: clusters, the lead, and the scores of models from outside."""
