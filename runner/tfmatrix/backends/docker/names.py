"""Docker gives an image's name as people write it, and Podman and containerd with its registry in front."""

_IMPLIED_PREFIXES = ("docker.io/library/", "docker.io/", "localhost/")


def as_written(name: str) -> str:
    for prefix in _IMPLIED_PREFIXES:
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return name
