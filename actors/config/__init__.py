"""The settings in `config.toml`, agent profiles, and the credentials that runs must not inherit."""
