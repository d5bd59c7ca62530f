from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from harness import HeldCompiler, Processes, Redis, Run, Server


@pytest.fixture
def processes(kiln):
    started = Processes()
    yield started
    started.close()


@pytest.fixture
def run(kiln, processes):
    return partial(Run, processes, kiln.binary)


@pytest.fixture
def serve(kiln, processes):
    return partial(Server, processes, kiln.binary)


@pytest.fixture
def start_redis(processes):
    return partial(Redis, processes)


@pytest.fixture
def held(tmp_path, cxx):
    compiler = HeldCompiler(tmp_path, cxx)
    yield compiler
    compiler.release()


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(64)
    yield threads
    threads.shutdown(wait=False)
