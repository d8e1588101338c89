"""What both models need to train: devices, seeds, progress, history and storage."""
