"""Rankings and models in the formats that people and CASP take."""
