# `make card` appends this to qda's learner.py: the same learner in plain PyTorch.
def gpu_setup(tier):
    from sutro_check.kernels.qda import pytorch

    return pytorch.qda
