"""sylvite's CUDA kernels beside cuBLAS, PyTorch and a device-to-device copy."""
