"""A serialized program."""

from sutro_check.gridmodel.serial.nodes import Listing


class SerialProgram:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
