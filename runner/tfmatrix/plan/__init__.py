"""From matrix.toml to cells and arms, without building or downloading anything."""
