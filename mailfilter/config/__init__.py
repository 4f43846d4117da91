"""The configuration file: its sections, their defaults and their validation."""
