"""The commands: the only place where strings become objects."""
