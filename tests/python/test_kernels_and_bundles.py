import struct

import numpy as np
import pytest

import kiln

FILL = """
struct Line { float slope, start; };
__device__ int offset;

template <class T>
__global__ void fill(T* out, const T* in, int count, Line line, const T* absent) {
  const int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) out[i] = (line.slope * in[i] + line.start + offset) * FACTOR + (absent != nullptr);
}
"""


def test_a_custom_kernel():
    fill = kiln.Kernel.parse(
        FILL, template_arguments=["float"], defines={"FACTOR": "2"}, variables=["offset"]
    )
    fill.prepare("cpu")
    assert fill.name == "fill<float>"
    x = np.arange(100, dtype=np.float32)
    line = struct.pack("ff", 0.5, 3)
    for offset, grid in enumerate([{"size": 100}, {"blocks": (2, 2), "threads": 32}]):
        out = np.full(100, np.nan, np.float32)
        fill.write("offset", struct.pack("i", offset), "cpu")
        fill.launch(out, x, np.int32(100), line, None, **grid)
        assert out.tolist() == (x + 6 + 2 * offset).tolist()
        assert fill.read("offset", 4, "cpu") == struct.pack("i", offset)

    with pytest.raises(kiln.Error, match=r"f32\* in\) is a tensor of f64"):
        fill.launch(out, x.astype(np.float64), 100, line, None, size=100)
    with pytest.raises(kiln.Error, match="threads"):
        fill.launch(out, x, 100, line, None, blocks=1, threads=2000)
    with pytest.raises(TypeError, match="either size"):
        fill.launch(out, x, 100, line, None, blocks=1)
    x.flags.writeable = False
    with pytest.raises(kiln.Error, match=r"out\).*read.only"):
        fill.launch(x, out, 100, line, None, size=100)
    with pytest.raises(TypeError, match="no option 'define'"):
        kiln.Kernel.parse(FILL, define={})


def test_headers_and_dynamic_shared_memory(tmp_path):
    source = """
    #include "factor.h"
    #include "start.h"
    __global__ void reverse(int* x) {
      extern __shared__ int staged[];
      staged[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x] * FACTOR + START;
    }"""
    (tmp_path / "start.h").write_text("#define START 1")
    reverse = kiln.Kernel.parse(
        source, headers={"factor.h": "#define FACTOR 10"}, include_folders=[tmp_path]
    )
    x = np.arange(3, dtype=np.int32)
    reverse.launch(x, blocks=1, threads=3, shared_bytes=x.nbytes)
    assert x.tolist() == [21, 11, 1]
    with pytest.raises(kiln.Error, match="shared"):
        reverse.launch(x, blocks=1, threads=3, shared_bytes=2**30)


def test_a_checked_kernel():
    source = "__global__ void check(int n) { KILN_ASSERT(n > 0); }"
    with pytest.raises(kiln.Error) as caught:
        kiln.Kernel.parse(source, checked=True).launch(0, size=1, device="cpu")
    assert caught.value.kind == "fault"


def test_a_traced_function_goes_through_a_bundle(tmp_path):
    def cube_plus(x, by):
        return x * x * x + by

    x = np.arange(5, dtype=np.float32)
    traced = kiln.jit(cube_plus, dynamic={"x": {0: "n"}})
    files = {"cube.kiln": traced.source(x, 1.0)}
    content = kiln.compile_bundle(files, ["cpu"], dimensions={"n": (1, 8)})
    (tmp_path / "cube.kpack").write_bytes(content)
    bundle = kiln.Bundle.load(tmp_path / "cube.kpack")
    assert bundle.functions == ["cube_plus"]
    assert [target[:3] for target in bundle.targets] == ["cpu"]

    kiln.set_option("no_compile", "1")
    try:
        assert bundle.function()(x, 0.5).tolist() == cube_plus(x, 0.5).tolist()
        with pytest.raises(kiln.Error, match="9"):
            bundle.function("cube_plus")(np.zeros(9, np.float32), 0.5)
        kiln.Bundle.from_bytes(content).install()
        assert traced(x, 2.0).tolist() == cube_plus(x, 2.0).tolist()
    finally:
        kiln.set_option("no_compile", "0")
    with pytest.raises(kiln.Error) as caught:
        kiln.Bundle.from_bytes(content[:-1])
    assert caught.value.kind == "io"


def test_a_custom_kernel_goes_through_a_bundle():
    source = "__global__ void halve(float* x) { x[threadIdx.x] /= 2; }"
    bundle = kiln.Bundle.from_bytes(kiln.compile_bundle({"halve.cu": source}, ["cpu"]))
    assert (bundle.functions, bundle.kernels) == ([], ["halve"])
    with pytest.raises(kiln.Error, match="halve"):
        bundle.kernel("double")

    x = np.array([2, 4, 6, 8], np.float32)
    kiln.set_option("no_compile", "1")
    try:
        bundle.kernel().launch(x, blocks=1, threads=3)
    finally:
        kiln.set_option("no_compile", "0")
    assert x.tolist() == [1, 2, 3, 8]
