"""Archives in memory, from a mapping of paths to text or bytes."""

import io
import tarfile
import zipfile


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def tar(members, compression="gz", **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}", **options) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(content))
            archive.addfile(member, io.BytesIO(as_bytes(content)))
    return packed.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()
