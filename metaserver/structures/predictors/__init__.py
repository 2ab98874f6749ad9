"""What a file's name, neighbours and header say: its predictor, rank, scores and duplicates."""
