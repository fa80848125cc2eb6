"""Tell the files that must not go into results, which people share."""

import posixpath
import re

_SECRET_FILE = re.compile(
    r"(.*[_.-])?(secrets?|credentials?|creds|passwords?|token|api[_-]?keys?|service[_-]?account)([_.-].*)?"
    r"|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json|.*\.(pem|key|p12|pfx|env)",
    re.IGNORECASE,
)


def is_secret(place: str) -> bool:
    """Say whether a file is named as those are that hold keys and passwords."""
    return bool(_SECRET_FILE.fullmatch(posixpath.basename(place)))


def is_private(place: str) -> bool:
    """A hidden file, such as .env, comes along with its folder, and nobody means to share it."""
    is_hidden = any(part.startswith(".") and part not in (".", "..") for part in place.split("/"))
    return is_hidden or (is_secret(place) and not place.endswith(".py"))
