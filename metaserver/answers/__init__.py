"""The daemon as a CASP and CAMEO server: queries in, answers out, and alerts when one is at risk."""
