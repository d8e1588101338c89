"""GPyTorch kernels."""
