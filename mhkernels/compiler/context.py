"""What compiled code and the process that runs it agree on.

Each thread passes the code a context, which is a block of 64-bit words. After the two named here
come the data's numbers and addresses, and the scratch memory.
"""

# Points to a proposal's table of random streams.
STREAMS_WORD = 0
# Points to a function of (inputs, row), which long loops call now and then. They hand the point
# back unless it returns GO_ON, which a callback that has died would not.
POLL_WORD, GO_ON = 1, 0x600D600D
RESERVED_WORDS = 2
# A piece of scratch memory is three words: its aligned start, its size, and what malloc gave.
SCRATCH_WORDS = 3
# Passes of loops, in one evaluation, between two such calls.
FUEL = 2**20
# Floats in the widest vector. Rows of arrays are padded to a multiple of this.
LANES = 8
# Code names SciPy's functions by symbols, never by addresses, so that it can be kept on disk.
SCIPY_PREFIX = "mhkernels_scipy_"
