"""A model's chains, residues and atoms on the target's."""
