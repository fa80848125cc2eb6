"""From evidence to verdicts, with numpy alone."""
