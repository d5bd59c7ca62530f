"""Run by test_streams.py, over the CUDA driver's double, with a stand-in for CuPy.

The double does a stream's work only when something waits for it, so a missing wait gives a wrong
answer. Whatever kernel is launched, it sets `out[t]` to `in[t] + addend`.
"""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import kiln

ADD = kiln.Kernel.parse("__global__ void add(int* out, const int* in, long long, int addend) {}")
DRIVER = ctypes.CDLL("libcuda.so.1")


def zeros():
    return kiln.from_dlpack(np.zeros(4, np.int32)).to("cuda:0")


def add(out, source, addend):
    ADD.launch(out, source, 0, addend, blocks=1, threads=4)


def as_it_stands(array):
    """The first element, with no wait. The double's memory is the host's."""
    capsule = array.__dlpack__(stream=-1)
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_int32))
    return ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")[0][0]


class Array:
    dtype = np.dtype(np.int32)

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


context, side = ctypes.c_void_p(), ctypes.c_void_p()
a, b, own = Array(zeros()), Array(zeros()), zeros()
assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert DRIVER.cuCtxPushCurrent_v2(context) == 0
assert DRIVER.cuStreamCreate(ctypes.byref(side), 1) == 0
streams = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=side.value))
sys.modules["cupy"] = SimpleNamespace(ndarray=Array, cuda=streams)

# A launch is queued on the library's stream, and does not wait.
add(b, a, 1)
assert as_it_stands(b) == 0
assert DRIVER.cuStreamSynchronize(side) == 0
assert as_it_stands(b) == 1

# With Kiln's own tensor it comes after both streams' work, and is done on return.
add(own, own, 10)
add(a, a, 100)
assert (as_it_stands(own), as_it_stands(a)) == (0, 0)
add(b, own, 5)
assert (as_it_stands(b), as_it_stands(a)) == (15, 100)

# An import comes after the library's work.
add(b, b, 1)
assert kiln.from_dlpack(b).numpy().tolist() == [16] * 4

# An export comes before the receiver's.
add(own, own, 10)
own.__dlpack__(stream=side.value)
add(b, Array(own), 1)
assert DRIVER.cuStreamSynchronize(side) == 0
assert as_it_stands(b) == 21
