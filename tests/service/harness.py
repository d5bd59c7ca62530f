"""Servers that the tests start for themselves on loopback, and the programs that they run."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from safetensors.numpy import load, save

SECRET = "a secret that the fleet shares"
X = np.random.default_rng(1).standard_normal((3, 8), np.float32)


def scaling(factor):
    """One kernel, which differs for each factor."""
    return f"def scale(x: f32[N, 8]):\n    return x * {factor}\n"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found


def unused_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Processes:
    """Whatever a test starts ends with it, stopped or not."""

    def __init__(self):
        self.started = []

    def start(self, command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        environment = {**os.environ, "OMP_WAIT_POLICY": "passive", **(env or {})}
        self.started.append(subprocess.Popen(command, env=environment, text=True, **options))
        return self.started[-1]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for pipe in (process.stdout, process.stderr):
                if pipe:
                    pipe.close()


class Run:
    """`kiln run` of `scaling(factor)`, in the background."""

    def __init__(self, processes, binary, factor, device="cpu", **env):
        name = f"run{len(processes.started)}"
        Path(f"{name}.kiln").write_text(scaling(factor))
        if not Path("x.npy").exists():
            np.save("x.npy", X)
        self.factor, self.output = factor, Path(f"{name}.npy")
        words = [f"{name}.kiln", "x=x.npy", "-o", self.output, "--device", device, "--json"]
        self.process = processes.start([binary, "run", *words], env)

    def check_output(self):
        np.testing.assert_array_equal(np.load(self.output), X * np.float32(self.factor))

    def finish(self):
        """Checks the result, and gives how many kernels were compiled."""
        report, self.log = self.process.communicate(timeout=120)
        assert self.process.returncode == 0, self.log
        self.check_output()
        return json.loads(report)["compiled"]

    def error(self):
        _, log = self.process.communicate(timeout=120)
        assert self.process.returncode == 1, log
        assert not self.output.exists()
        return log


class HeldCompiler:
    """A host compiler for the emulator that waits to be let go, so a compile can be caught."""

    def __init__(self, folder, cxx):
        self.arrivals, self.gate = folder / "arrivals", folder / "gate"
        self.arrivals.touch()
        script = folder / "held-compiler"
        script.write_text(
            f"""#!/bin/sh
echo $PPID $$ >> '{self.arrivals}'
while [ -e '{self.arrivals}' ] && [ ! -e '{self.gate}' ]; do sleep 0.02; done
exec '{shutil.which(cxx)}' "$@"
"""
        )
        script.chmod(0o700)
        self.env = {"KILN_CXX": str(script), "TMPDIR": str(folder)}

    def callers(self):
        """For each compile so far, the process that asked for it and the compiler's own."""
        return [tuple(map(int, line.split())) for line in self.arrivals.read_text().splitlines()]

    def wait_for(self, count):
        wait_until(lambda: len(self.callers()) >= count)
        return self.callers()

    def release(self):
        self.gate.touch()


class Redis:
    def __init__(self, processes, *settings):
        path = os.pathsep.join([os.environ["PATH"], "/usr/bin"])
        program = shutil.which("redis-server", path=path) or shutil.which("valkey-server")
        if not program:
            pytest.skip("skipped: redis-server is not installed")
        self.port = unused_port()
        fixed = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = processes.start([program, *fixed, *settings])
        assert any("Ready to accept" in line for line in self.process.stdout)
        self.env = {
            "KILN_REMOTE_CACHE": f"redis://127.0.0.1:{self.port}",
            "KILN_REMOTE_CACHE_KEY": SECRET,
        }

    def __call__(self, *words):
        words = [word if isinstance(word, bytes) else word.encode() for word in words]
        request = b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)
        with (
            socket.create_connection(("127.0.0.1", self.port)) as link,
            link.makefile("rb") as file,
        ):
            link.sendall(b"*%d\r\n%s" % (len(words), request))
            return self.reply(file)

    def reply(self, file):
        line = file.readline().rstrip()
        assert not line.startswith(b"-"), line
        if line.startswith(b"*"):
            return [self.reply(file) for _ in range(int(line[1:]))]
        return file.read(int(line[1:]) + 2)[:-2] if line.startswith(b"$") else line[1:]


def form(fields):
    """The body and the headers of a form. A field is a name, a value and maybe a file's name."""
    body = b""
    for name, value, *file in fields:
        head = f'name="{name}"' + "".join(f'; filename="{each}"' for each in file)
        body += f"--kiln-test-boundary\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode()
        body += (value if isinstance(value, bytes) else value.encode()) + b"\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=kiln-test-boundary"}
    return body + b"--kiln-test-boundary--\r\n", headers


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    def ok(self):
        assert self.status == 200, self.body
        return self.body

    def tensors(self):
        return load(self.ok())

    def refusal(self, status):
        assert self.status == status, self.body
        return json.loads(self.body)["error"]


class Server:
    """`kiln serve`, with a cache of its own."""

    def __init__(self, processes, binary, *flags, device="cpu", **env):
        name = f"server{len(processes.started)}"
        self.log = Path(f"{name}.log")
        command = [binary, "serve", "--port", "0", "--device", device, "--json", *flags]
        with self.log.open("w") as log:
            self.process = processes.start(
                command, {"KILN_CACHE_DIR": f"{name}.cache", **env}, stderr=log
            )
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rpartition(":")[2])
        token = env.get("KILN_SERVER_TOKEN")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, method, path, body=None, headers=None, link=None):
        used = link or self.connect()
        try:
            used.request(method, path, body, {**self.headers, **(headers or {})})
            return Reply(used.getresponse())
        finally:
            if not link:
                used.close()

    def raw(self, request):
        """All that comes back for these bytes, until the server closes the connection."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as link:
            link.sendall(request)
            with link.makefile("rb") as file:
                return file.read()

    def run(self, text, inputs=None, query=(), link=None):
        fields = [("program", text), *([("inputs", save(inputs))] if inputs else [])]
        return self.ask("POST", f"/v1/run?{urlencode(query)}", *form(fields), link)

    def check_scaling(self, factor, link=None):
        result = self.run(scaling(factor), {"x": X}, link=link).tensors()
        np.testing.assert_array_equal(result["out0"], X * np.float32(factor))

    def metric(self, name):
        text = self.ask("GET", "/metrics").ok().decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)
