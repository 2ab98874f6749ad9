"""Bytes to atoms: archives, PDB, mmCIF and FASTA."""
