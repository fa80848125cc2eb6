"""One file a command. Each has `arguments(parser)` and `main(args) -> exit code`."""
