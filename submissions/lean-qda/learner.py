"""A sparse QDA, cut down to the least energy in a serialized grid program."""

from sutro_check.keywords import call_with_params
from sutro_check.reference.lean_qda.params import LeanQda


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.reference.lean_qda import plain

    return plain.learn(train_images, train_labels, test_images, call_with_params(LeanQda, params))


def grid(tier, **params):
    from sutro_check.gridmodel.learners.lean_qda import serial

    return serial.program(tier, call_with_params(LeanQda, params))
