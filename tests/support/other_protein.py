"""A simulated pool's models as models of an unrelated sequence."""

from dataclasses import replace

import gemmi

from metaserver.structures.files import RawFile


def of_another_protein(pool):
    """The same coordinates, with the sequence back to front."""
    sequence = pool.sequence[::-1]
    names = gemmi.expand_one_letter_sequence(sequence, gemmi.ResidueKind.AA)

    def renamed(line):
        return line[:17] + names[int(line[22:26]) - 1] + line[20:] if line.startswith("ATOM") else line

    texts = ["".join(map(renamed, file.content.decode().splitlines(True))) for file in pool.files]
    files = [RawFile(file.path, text.encode()) for file, text in zip(pool.files, texts, strict=True)]
    return replace(pool, sequence=sequence, files=files)
