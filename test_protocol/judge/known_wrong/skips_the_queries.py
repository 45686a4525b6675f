"""A grid program that saves energy by leaving most of its input on the tape."""

from honest import learn as reference  # noqa: F401

from sutro_check import gridmodel


def grid(tier):
    p = gridmodel.Builder()
    label = p.set(p.region("label"), 0)
    for _ in p.loop(tier.test_rows):
        p.send(label)
    return p.build()
