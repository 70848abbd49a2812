"""The one C signature through which kernels reach users' code.

    int64 function(void *context, double *inputs, int64 count, double *outputs)

It fills one row of `outputs` for each of the `count` rows of `inputs`, in order, and returns how
many leading rows it finished. It never raises and never writes to `inputs`.

For a density, an input row is a point on the natural scale and an output row is laid out as
`output.py` says. For a proposal, input row k belongs to the context's k-th generator, and an
output row is `[log correction, *candidate]`.
"""

import ctypes

CALLBACK = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p
)
