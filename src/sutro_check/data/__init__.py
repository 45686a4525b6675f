"""MNIST, from its canonical files to the draws that a learner is given."""
