# `make card` appends this to h32-mlp's learner.py: the same bits, with a launch for each phase.
def gpu_setup(tier, **params):
    from sutro_check.kernels.launcher import Task
    from sutro_check.kernels.mlp import phased
    from sutro_check.keywords import call_with_params
    from sutro_check.reference.mlp.params import Mlp

    return Task(phased.plan(tier, call_with_params(Mlp, params)))
