"""Takes what names a person or a machine out of text."""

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

REMOVED = "[removed]"

# A home folder on Linux, macOS or Windows. Its group is the user's name.
_HOME = r"(?<![\w.-])(?:(?:/(?:var|usr|export|mnt/\w+))?/(?:home|Users)/|[A-Za-z]:\\+Users\\+)([\w.@-]+)"
_HOME_OF_ROOT = r"(?<![\w.-])/root(?=/)"
_STARTS_OF_HOMES = ("/home/", "/Users/", ":\\Users\\", "/root/")
_LOGGED_HOST = r"(?:(?<=hostname: )|(?<=for host: )|(?<=on this host \())[\w.-]+"  # in TensorFlow's CUDA warnings
_CREDENTIALS = r"(?<=://)[^/\s@]+@"
# The variables that steer TensorFlow and the libraries below it. Terraform's, which hold secrets, begin with TF_ too.
_SETTING = re.compile(
    r"(TF|TENSORFLOW|KERAS|XLA|ONEDNN|DNNL|MKL|OMP|KMP|GOMP|OPENBLAS|MALLOC|NPY)_\w+|CUDA_VISIBLE_DEVICES|PYTHONHASHSEED"
)
_NO_SETTING = re.compile(r"TF_(VAR_|CLOUD_|CLI_|CONFIG$)|.*(TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY)")
_F_STRING = re.compile("r?f", re.IGNORECASE)
_NOTHING = "(?!)"  # a pattern that never matches

# These name nobody, and are ordinary words in an error message.
_COMMON_USERS = {"root", "user", "admin", "runner", "ubuntu", "debian", "docker", "test", "tensorflow"}
_COMMON_HOSTS = {"local", "localhost", "cpu", "gpu", "arm", "x86", "mac", "linux"}
_SHORTEST_NAME = 3
_SHORTEST_IN_BYTES = 5  # a shorter name would turn up by chance among a model's weights


def is_setting(variable: str) -> bool:
    """Say whether a variable's value may be shown. Any that is not known to be a setting may be a secret."""
    return bool(_SETTING.fullmatch(variable)) and not _NO_SETTING.match(variable)


def own_names() -> dict[str, str]:
    """Give this machine's user and host, each with what stands in for it."""
    host = socket.gethostname()
    short_host = host.partition(".")[0]

    users = [os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with contextlib.suppress(OSError, KeyError):  # a container's user may have no name
        users.append(getpass.getuser())
    return _with_stand_ins(hosts=[host, short_host], users=users)


def names_in(texts: Iterable[str]) -> dict[str, str]:
    """Find the users and hosts that these texts give away, since results may come from another machine."""
    joined = "\n".join(texts)
    return _with_stand_ins(hosts=re.findall(_LOGGED_HOST, joined), users=re.findall(_HOME, joined))


def _with_stand_ins(hosts: Iterable[str], users: Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")


def _own_home() -> str:
    return os.path.expanduser("~").rstrip("/")


@dataclass(frozen=True)
class Privacy:
    names: dict[str, str]  # in lower case, each with what stands in for it
    home: str  # a pattern for any home folder

    @classmethod
    def hiding(cls, names: dict[str, str]) -> "Privacy":
        common = _COMMON_USERS | _COMMON_HOSTS
        telling = {}
        for name, stand_in in names.items():
            if len(name) >= _SHORTEST_NAME and name.lower() not in common:
                telling[name.lower()] = stand_in

        homes = [_HOME, _HOME_OF_ROOT]
        if _own_home():
            homes.insert(0, rf"(?<![\w.-]){re.escape(_own_home())}(?![\w-])")
        return cls(names=telling, home="|".join(homes))

    def paths(self, text: str) -> str:
        """Take home folders out, and the credentials in addresses."""
        without_credentials = re.sub(_CREDENTIALS, "", text)
        return re.sub(self.home, "~", without_credentials)

    def text(self, text: str) -> str:
        """Take paths and names out."""
        return re.sub(_any_word(self.names), self._stand_in, self.paths(text))

    def _stand_in(self, name: re.Match[str]) -> str:
        return self.names.get(name[0].lower(), REMOVED)

    def data(self, value: Any) -> Any:
        """Take paths and names out of each text in nested lists and dicts."""
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return value

    def code(self, source: str) -> str:
        """Take paths out of Python source. Names go from comments and strings only, so that the code still runs."""
        source = self.paths(source)
        try:
            tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
        except (tokenize.TokenError, SyntaxError):
            return source

        lines = io.StringIO(source).readlines()
        for token in reversed(tokens):  # from the end, so that the positions of the rest still hold
            if token.type in (tokenize.COMMENT, tokenize.STRING) and not _F_STRING.match(token.string):
                first, start = token.start
                last, end = token.end
                before = lines[first - 1][:start]
                after = lines[last - 1][end:]
                lines[first - 1 : last] = [before + self.text(token.string) + after]
        return "".join(lines)

    def found_in(self, data: bytes) -> bool:
        """Say whether bytes that cannot be rewritten hold a home folder or a name."""
        for home in (*_STARTS_OF_HOMES, _own_home() + "/"):
            if len(home) >= _SHORTEST_IN_BYTES and home.encode() in data:
                return True

        names = [name for name in self.names if len(name) >= _SHORTEST_IN_BYTES]
        lowered = data.lower()
        if not any(name.encode() in lowered for name in names):  # this is much quicker than the pattern
            return False
        return bool(re.search(_any_word(names), data.decode("latin-1")))


def _any_word(words: Iterable[str]) -> str:
    """Make a pattern for any of these as a whole word, in any case."""
    longest_first = sorted(words, key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first)) or _NOTHING
    return rf"(?i:(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9]))"
