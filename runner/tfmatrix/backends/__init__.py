"""Start a worker in a container, on this machine or over SSH, and talk to it."""
