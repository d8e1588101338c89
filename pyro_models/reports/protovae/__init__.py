"""The figures and page of a ProtoVAE fit, and the table of a study."""
