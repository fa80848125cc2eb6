"""Take what names a person or a machine out of text."""

import contextlib
import getpass
import io
import os
import re
import socket
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_HOME = r"(?<![\w.-])(?:(?:/(?:var|usr|export|mnt/\w+))?/(?:home|Users)/|[A-Za-z]:\\+Users\\+)([\w.@-]+)"
_LOGGED_HOST = r"(?:(?<=hostname: )|(?<=for host: )|(?<=on this host \())[\w.-]+"  # in TensorFlow's CUDA warnings
_CREDENTIALS = r"(?<=://)[^/\s@]+@"
_SECRET = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)KEY($|_)", re.I)
# These name nobody, and are ordinary words in an error message.
_COMMON = {"root", "user", "admin", "runner", "ubuntu", "debian", "docker", "test", "local", "localhost", "tensorflow"}
_COMMON |= {"cpu", "gpu", "arm", "x86", "mac", "linux"}
REMOVED = "[removed]"


def is_secret(variable: str) -> bool:
    return bool(_SECRET.search(variable))


def own_names() -> dict[str, str]:
    """This machine's user and host, each with what stands in for it."""
    host = socket.gethostname()
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME")]
    with contextlib.suppress(OSError, KeyError):  # a container's user may have no name
        users.append(getpass.getuser())
    return {host: "HOST", host.partition(".")[0]: "HOST", **dict.fromkeys(users, "USER")}


def names_in(texts: Iterable[str]) -> dict[str, str]:
    """The users and hosts that these texts give away, since results may come from another machine."""
    joined = "\n".join(texts)
    hosts, users = re.findall(_LOGGED_HOST, joined), re.findall(_HOME, joined)
    return dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")


@dataclass(frozen=True)
class Privacy:
    names: dict[str, str]  # in lower case, each with what stands in for it
    home: str

    @classmethod
    def hiding(cls, names: dict[str, str]) -> "Privacy":
        home = os.path.expanduser("~").rstrip("/")
        telling = {name.lower(): other for name, other in names.items() if name[2:] and name.lower() not in _COMMON}
        return cls(
            telling, (rf"(?<![\w.-]){re.escape(home)}(?![\w-])|" if home else "") + _HOME + r"|(?<![\w.-])/root(?=/)"
        )

    def _words(self, shortest: int = 0) -> str:
        names = sorted((name for name in self.names if len(name) >= shortest), key=len, reverse=True)
        return rf"(?i:(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?![A-Za-z0-9]))"

    def paths(self, text: str) -> str:
        return re.sub(self.home, "~", re.sub(_CREDENTIALS, "", text))

    def text(self, text: str) -> str:
        return re.sub(self._words(), lambda found: self.names.get(found[0].lower(), REMOVED), self.paths(text))

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def code(self, source: str) -> str:
        """Names go from comments and strings only, so that the code still runs."""
        lines = io.StringIO(self.paths(source)).readlines()
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in reversed(list(tokenize.generate_tokens(iter(list(lines)).__next__))):
                if token.type in (tokenize.COMMENT, tokenize.STRING) and not re.match("(?i)r?f", token.string):
                    (first, start), (last, end) = token.start, token.end
                    lines[first - 1 : last] = [
                        lines[first - 1][:start] + self.text(token.string) + lines[last - 1][end:]
                    ]
        return "".join(lines)

    def found_in(self, data: bytes) -> bool:
        """For bytes that cannot be rewritten. A short name would turn up by chance among a model's weights."""
        homes = ["/home/", "/Users/", ":\\Users\\", "/root/", os.path.expanduser("~").rstrip("/") + "/"]
        if any(home.encode() in data for home in homes if len(home) > 4):
            return True
        lowered = data.lower()
        suspect = any(name.encode() in lowered for name in self.names if len(name) > 4)
        return suspect and bool(re.search(self._words(5), data.decode("latin-1")))
