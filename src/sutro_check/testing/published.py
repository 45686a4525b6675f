"""The parameters and seeds of upstream's entries, for the tests that reproduce their figures."""

from sutro_check.reference.mlp.params import Mlp
from sutro_check.reference.pca_qda.params import PcaQda

H32 = Mlp(width=32, epochs=300, batch=25, learning_rate=0.2, seed=101)
H64 = Mlp(width=64, epochs=500, batch=25, learning_rate=0.1, seed=101)
MLP_SEEDS = range(20261201, 20261212)

QDA_SEEDS = range(20262101, 20262112)

PCA_QDA = PcaQda(components=40, basis_rows=2_000, rounds=3, shrinkage=0.05, seed=0)
PCA_QDA_SEEDS = range(20261501, 20261512)
