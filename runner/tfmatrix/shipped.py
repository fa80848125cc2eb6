"""What comes with the package: the default matrix, the image recipes, the default locks and the worker's source."""

import functools
import io
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).parent
_CHECKOUT = PACKAGE.parent.parent
_ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else _CHECKOUT

MATRIX = _ROOT / "matrix.toml"
IMAGES = _ROOT / "images"


@functools.cache
def worker_code() -> bytes:
    """Pack the worker as a zip, which has the same bytes for the same source. Each cell gets it at run time."""
    folder = PACKAGE / "worker"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(folder.rglob("*.py")):
            undated = zipfile.ZipInfo(f"tfmatrix_worker/{path.relative_to(folder).as_posix()}")
            archive.writestr(undated, path.read_bytes())
    return packed.getvalue()
