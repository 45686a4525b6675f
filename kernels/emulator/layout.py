"""The structs and codes that Python and the machine code share. Every field has 64 bits."""

from enum import IntEnum

WORD_BYTES = 8
MAX_ACCESS_BYTES = 16
SPACES = ("global", "shared", "local")

LAUNCH = (
    # Python sets these.
    *("code", "warps", "warp_bytes", "local_start", "local_bytes"),
    *("grid_x", "grid_y", "blocks"),
    *("global_regions", "global_count", "shared_regions", "shared_count"),
    *("local_regions", "local_count"),
    *("zeros", "sink"),  # what an inactive lane reads, and where it writes
    "trace",  # where the next event goes; 0 when races are not checked
    "fuel",  # labels and events left until the machine code returns to Python
    # The machine code sets these.
    *("blocks_started", "block", "shared"),
    *("fault_word", "fault_warp", "fault_lanes", "fault_address", "fault_space"),
)
"""The state of one launch. A table of regions has a row (start, size) for each."""

BLOCK = ("number", "seat")
"""A running block starts with this header. Its warps follow, and then its shared memory. Its seat
is its index among the blocks that run at one time."""
BLOCK_HEADER_BYTES = 64

WARP_HEADER = ("number", "live", "polls")
"""A warp starts with this header. Its lanes' places, its registers and its local memory follow."""
PLACES_START = 64
SPECIAL_REGISTERS = {
    name: 192 + 128 * index
    for index, name in enumerate(
        ("%tid.x", "%laneid", "%warpid", "%ctaid.x", "%ctaid.y", "%ctaid.z")
    )
}
REGISTERS_START = max(SPECIAL_REGISTERS.values()) + 128

SHARED_GAP_BYTES = 1024
"""Unused space before each shared array. Inactive lanes read and write the first gap."""

# A lane's place is one of these plus the index of its next word of code. The lowest runs first.
READY, CONVERGING, AT_BARRIER, EXITED = 0, 1 << 28, 2 << 28, 0xFFFFFFFF


class Status(IntEnum):
    """Why the machine code has returned."""

    PARKED = 0
    WAITING = 1
    OUT_OF_FUEL = 2
    ENDED = 3
    OUT_OF_BOUNDS = 4
    MISALIGNED = 5
    MISSING_LANES = 6
    DIFFERENT_BARRIERS = 7
    TRAPPED = 8
    ASSERTION_FAILED = 9
    PRODUCT_NOT_READY = 10
    UNSUPPORTED = 11


EVENT = ("kind", "flags", "word", "block", "seat", "warp", "lanes", "amount")
"""One entry of the trace. Each lane's address follows, and then the bytes that each lane writes.
`amount` is the size of an access in bytes, or how many groups a wait leaves in flight."""
EVENT_WORDS = len(EVENT) + 32 + 32 * MAX_ACCESS_BYTES // WORD_BYTES

# Kinds of event. The first four are accesses.
READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)
BLOCK_START, BLOCK_BARRIER, WARP_BARRIER, COMMIT, WAIT, PROXY_FENCE = range(4, 10)

# Flags of an event. COPY marks `cp.async` and PRODUCT marks `wgmma`, which both finish later.
# REPLICAS marks a store whose threads may hold the same sum with different rounding.
SHARED, ACQUIRES, RELEASES, COPY, PRODUCT, REPLICAS = 1, 2, 4, 8, 16, 32
