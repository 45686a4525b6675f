"""The two ways in which a kernel can fail to run."""


class Fault(Exception):
    """The kernel did something whose result on a card is undefined, or that a card would refuse."""


class Unsupported(NotImplementedError):
    """The emulator cannot run this kernel. That says nothing against the kernel."""
