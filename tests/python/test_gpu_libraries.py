"""PyTorch's and CuPy's arrays, and their streams."""

from importlib.util import find_spec

import numpy as np
import pytest

import kiln
from kiln import ops

HAS_GPU = "cuda:0" in kiln.devices()
# Long enough that work which was not held back would certainly run first.
DELAY_CYCLES = 200_000_000

AXPY = kiln.jit(lambda a, x, y: a * x + y)
ADD_ONE = kiln.Kernel.parse(
    "__global__ void add_one(float* x, int n) {"
    "  const int i = blockIdx.x * blockDim.x + threadIdx.x;"
    "  if (i < n) x[i] += 1;"
    "}"
)


def library(name, needs_gpu=True):
    if not find_spec(name) or (needs_gpu and not HAS_GPU):
        pytest.skip(f"skipped: needs a GPU, and {name}")
    return __import__(name)


@pytest.fixture
def torch():
    return library("torch")


@pytest.fixture
def cupy():
    return library("cupy")


@pytest.mark.parametrize("device", ["cpu", "cuda"] if find_spec("torch") else ["cuda"])
def test_pytorch_gets_its_own_tensors(device):
    torch = library("torch", needs_gpu=device == "cuda")
    names = (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
    )
    dtypes = [getattr(torch, name) for name in [*names.split(), "float8_e4m3fn", "float8_e5m2"]]
    tensors = [torch.randint(0, 8, (4, 7)).to(dtype).to(device)[:, 1::2] for dtype in dtypes]
    for found, x in zip(
        kiln.jit(lambda *xs: [each.T for each in xs])(*tensors), tensors, strict=True
    ):
        assert (type(found), found.dtype, found.device) == (torch.Tensor, x.dtype, x.device)
        assert found.is_contiguous()
        assert found.cpu().double().equal(x.cpu().double().T)

    x = torch.randn(33, 64, device=device)
    weight = torch.nn.Parameter(torch.randn(64, device=device))
    norm = kiln.jit(lambda x: (weight * ops.rms_norm(x).astype(torch.float32), x.sum(), x[:0]))
    found, total, nothing = norm(x)
    torch.testing.assert_close(found, torch.nn.functional.rms_norm(x, [64], weight, 1e-6).detach())
    torch.testing.assert_close(total, x.sum(), rtol=1e-4, atol=1e-4)
    assert nothing.shape == (0, 64)
    assert torch.from_dlpack(kiln.from_dlpack(x)).data_ptr() == x.data_ptr()
    with pytest.raises(BufferError, match="resolve_neg"):
        AXPY(1.0, torch.complex(x, x).conj().imag, x)


def test_pytorchs_current_stream_orders_a_call(torch):
    x = torch.zeros(1000, device="cuda")
    AXPY(2.0, x, x).add_(1)
    ADD_ONE.launch(x, 1000, size=1000)
    torch.cuda._sleep(1)
    x.fill_(0)
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        AXPY(2.0, x, x)
        torch.cuda._sleep(DELAY_CYCLES)
        x.fill_(3)
        y = AXPY(2.0, x, x)
        ADD_ONE.launch(y, 1000, size=1000)
        assert not side.query(), "the calls waited"
        assert y.cpu().tolist() == [10] * 1000


def test_pytorchs_graphs_capture_a_call(torch):
    function = kiln.jit(lambda x: x - x.mean())
    x = torch.randn(1 << 20, device="cuda")
    function(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x)
    for shift in (1, 2):
        x.normal_(shift)
        graph.replay()
        torch.testing.assert_close(y, x - x.mean(), rtol=1e-4, atol=1e-4)


def test_cupys_current_stream_orders_a_call(cupy, torch):
    x = cupy.zeros(1000, cupy.float32)
    AXPY(2.0, x, x[::-1])
    # CuPy compiles a kernel to fill with anything but zero, and that would outlast the delay.
    x.fill(1)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        AXPY(2.0, x, x[::-1])
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(DELAY_CYCLES)
        x.fill(3)
        assert not side.done, "the delay ended before the call"
        y = AXPY(2.0, x, x[::-1])
        assert type(y) is cupy.ndarray
        assert not side.done, "the call waited"
        assert y.get().tolist() == [9] * 1000


def test_arrays_of_two_libraries_on_two_streams(cupy, torch):
    x, y = cupy.zeros(1000, cupy.float32), torch.zeros(1000, device="cuda")
    AXPY(2.0, x, y)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        y.fill_(3)
        found = AXPY(2.0, x, y)
        y.fill_(4)
        assert found.get().tolist() == [3] * 1000


def test_kilns_own_tensors_meet_pytorchs(torch):
    host = np.arange(1000, dtype=np.float32)
    own = kiln.from_dlpack(host).to("cuda:0")
    with pytest.raises(kiln.Error, match=r"is on cpu.* is on cuda:0"):
        AXPY(2.0, own, host)
    assert np.from_dlpack(AXPY(2.0, own, own), device="cpu").tolist() == (3 * host).tolist()

    torch.cuda._sleep(DELAY_CYCLES)
    tripled = AXPY(2.0, own, own)
    with torch.cuda.stream(torch.cuda.Stream()):
        lent = torch.from_dlpack(tripled)
        assert lent.cpu().tolist() == (3 * host).tolist()
        assert AXPY(1.0, own, lent).cpu().tolist() == (4 * host).tolist()


def test_a_fault_is_raised_at_the_next_synchronisation(torch):
    kiln.jit(lambda x, at: ops.take(x, at))(torch.ones(3).cuda(), torch.tensor([7]).cuda())
    with pytest.raises(kiln.Error, match="7"):
        kiln.synchronize("cuda:0")
