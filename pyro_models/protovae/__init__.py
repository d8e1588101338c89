"""ProtoVAE."""
