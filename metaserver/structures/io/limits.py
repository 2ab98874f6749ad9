"""How much input is read before it is refused. Each default lies above real use."""

from dataclasses import dataclass

MEBIBYTE = 1 << 20
GIBIBYTE = 1 << 30

# Small archives are exempt from the expansion limit: a few near-identical models compress very well.
ALWAYS_UNPACKED_BYTES = 64 * MEBIBYTE


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 512 * MEBIBYTE  # one file, decompressed; archives are streamed and may be larger
    unpacked_bytes: int = 32 * GIBIBYTE  # all that one archive holds
    expansion: int = 250  # unpacked size over packed size; structure files give 4 to 30
    members: int = 200_000  # files in one archive, or models in one file
    nesting: int = 3  # archives within archives
    residues: int = 100_000  # of one model, or of a target with all its copies

    def unpacked_allowance(self, packed_bytes: int) -> int:
        return min(self.unpacked_bytes, max(ALWAYS_UNPACKED_BYTES, self.expansion * packed_bytes))


DEFAULT_LIMITS = Limits()


def in_words(size: int) -> str:
    return f"{size / MEBIBYTE:,.0f} MiB" if size >= MEBIBYTE else f"{size:,} bytes"
