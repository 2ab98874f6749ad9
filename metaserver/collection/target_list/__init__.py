"""CASP's target list: reading it, and keeping the season in step with it."""
