"""From arrays to evidence, with numpy alone."""
