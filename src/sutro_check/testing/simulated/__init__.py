"""A card that is not there: a board behind NVML's C interface, and CUDA graphs of CPU tensors."""
