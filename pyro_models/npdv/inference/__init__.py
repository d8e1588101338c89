"""Training NPDV: the stages of a fit, their schedule, SVI steps and checkpoints."""
