"""The `npdv` and `protovae` commands. Only here are parts looked up by name."""
