"""How much input is read before it is refused. Each default lies above real use."""

from dataclasses import dataclass

MEBIBYTE = 1 << 20
GIBIBYTE = 1 << 30

# Small archives are exempt from the expansion limit: a few near-identical models compress very well.
ALWAYS_UNPACKED_BYTES = 64 * MEBIBYTE


@dataclass(frozen=True)
class Limits:
    """How much input is read before it is refused."""

    file_bytes: int = 512 * MEBIBYTE  # the size of one file, decompressed; an archive may be larger
    unpacked_bytes: int = 32 * GIBIBYTE  # the size of all that one archive holds
    # An archive's unpacked size over its packed size, counted from 64 MiB; structures give 4 to 30.
    expansion: int = 250
    members: int = 200_000  # the files in one archive, or the models in one file
    nesting: int = 3  # the depth of archives within archives
    residues: int = 100_000  # the residues of one model, or of a target with all its copies

    def unpacked_allowance(self, packed_bytes: int) -> int:
        return min(self.unpacked_bytes, max(ALWAYS_UNPACKED_BYTES, self.expansion * packed_bytes))


DEFAULT_LIMITS = Limits()


def in_words(size: int) -> str:
    return f"{size / MEBIBYTE:,.0f} MiB" if size >= MEBIBYTE else f"{size:,} bytes"
