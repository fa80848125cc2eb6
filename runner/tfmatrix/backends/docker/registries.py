"""Push an image to the user's registry, with the user's own `docker login`."""

from http import HTTPStatus

from docker.errors import APIError

from tfmatrix.backends.docker.engine import Engine, failing_as, wait_for_success
from tfmatrix.errors import NotRun
from tfmatrix.progress import Progress

_REPOSITORY = "tfmatrix"


def repository_in(registry: str) -> str:
    return f"{registry.rstrip('/')}/{_REPOSITORY}"


def push(engine: Engine, local_name: str, registry: str, progress: Progress) -> str:
    """Return the image's name by its digest. What the registry has already is not sent again."""
    repository = repository_in(registry)
    _, _, tag = local_name.rpartition(":")
    with progress.doing("pushing the image"), failing_as("the image could not be pushed"):
        engine.api.tag(local_name, repository, tag)
        try:
            wait_for_success(engine.api.push(repository, tag, stream=True, decode=True))
            described = engine.api.inspect_distribution(f"{repository}:{tag}")
        finally:
            engine.api.remove_image(f"{repository}:{tag}")  # only the name, so that `clean` can remove the image
    return f"{repository}@{described['Descriptor']['digest']}"


def reach(engine: Engine, registry: str) -> None:
    """Raise NotRun unless the registry answers. That it lacks an image is an answer."""
    with failing_as("the registry does not answer"):
        try:
            engine.api.inspect_distribution(f"{repository_in(registry)}:none")
        except APIError as error:
            if error.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise NotRun("the registry does not know you or that repository; try `docker login`") from None
            if error.status_code != HTTPStatus.NOT_FOUND and "unknown" not in str(error):
                raise
