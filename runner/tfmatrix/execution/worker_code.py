"""The worker's source, as it is sent to each cell at run time. Changing it therefore rebuilds no image."""

import functools
import io
import zipfile

from tfmatrix import digests, shipped


@functools.cache
def worker_code() -> bytes:
    """Pack the worker as a zip, which has the same bytes for the same source."""
    folder = shipped.PACKAGE / "worker"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(folder.rglob("*.py")):
            undated = zipfile.ZipInfo(f"tfmatrix_worker/{path.relative_to(folder).as_posix()}")
            archive.writestr(undated, path.read_bytes())
    return packed.getvalue()


@functools.cache
def worker_digest() -> str:
    return digests.of_bytes(worker_code())
