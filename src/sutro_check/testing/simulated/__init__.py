"""A simulated GPU: a power model behind NVML's C interface, and CUDA graphs of CPU tensors."""
