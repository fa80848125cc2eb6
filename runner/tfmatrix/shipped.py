"""Files that come with the package: the default matrix, the image recipes and the default locks."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_CHECKOUT = PACKAGE.parent.parent
_ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else _CHECKOUT

MATRIX = _ROOT / "matrix.toml"
IMAGES = _ROOT / "images"
