"""`kiln devices` over the doubles of both drivers, with and without the vendors' monitors."""

import pytest

GPUS = ["cuda:0", "cuda:1", "hip:0", "hip:1"]


@pytest.fixture
def with_libraries(build, tmp_path, monkeypatch):
    def use(*folders):
        (tmp_path / "lib").mkdir()
        for folder in folders:
            for library in (build / "tests" / folder).glob("*.so.*"):
                (tmp_path / "lib" / library.name).symlink_to(library)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
        monkeypatch.setenv("ROCM_PATH", str(tmp_path))

    return use


def readings(kiln):
    keys = ["load_percent", "temperature_celsius", "power_watts"]
    devices = kiln.json("devices")["devices"]
    assert all(0 < device["free_bytes"] <= device["memory_bytes"] for device in devices)
    return {device["name"]: [device[key] for key in keys] for device in devices}


def test_each_card_shows_what_its_monitor_reports(kiln, with_libraries):
    with_libraries("cuda/double", "amd/double", "sensors")
    assert readings(kiln) == {
        "cuda:0": [87, 61, 412.25],
        "cuda:1": [0, 61, None],
        "hip:0": [55, 70, 300],
        "hip:1": [None, 48, 95],
        "cpu": [None, None, None],
    }
    assert "3.0 of 3.0 GiB free, load 87%, 61 C, 412 W\n" in kiln("devices").stdout


def test_a_card_that_no_monitor_knows_is_still_listed(kiln, with_libraries):
    with_libraries("cuda/double", "amd/double")
    assert readings(kiln) == {name: [None, None, None] for name in [*GPUS, "cpu"]}
    assert kiln("devices").stdout.count("no sensors: ") == len(GPUS)
