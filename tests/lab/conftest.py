"""Each test file gets its own lab. Tests that share a daemon stay apart by using new clients."""

import contextlib
import time

import pytest

from lab import Lab, why_unavailable
from lab.router import Router

pytest.register_assert_rewrite("https_support", "scenarios")


@pytest.fixture(scope="session")
def require_lab():
    """require_lab(driver) skips the test, with the reason, where that kind of lab cannot run."""
    def require(driver="af_packet"):
        if reason := why_unavailable(driver):
            pytest.skip(reason)
    return require


@pytest.fixture(scope="module")
def lab(request, require_lab):
    """A file's LAB, if it has one, holds arguments for Lab()."""
    require_lab()
    with Lab(**getattr(request.module, "LAB", {})) as lab:
        yield lab


@pytest.fixture(scope="module")
def nginx(lab):
    return lab.start_nginx()


@pytest.fixture(scope="module")
def router(lab):
    """It rewires the lab for a routed node."""
    return Router(lab)


@pytest.fixture(scope="class")
def daemon(request, lab, nginx):
    """One daemon for the tests of a class, configured by its optional CONFIG, WORKERS and DRIVER."""
    settings = {name.lower(): getattr(request.cls, name)
                for name in ("CONFIG", "WORKERS", "DRIVER") if hasattr(request.cls, name)}
    request.getfixturevalue("require_lab")(settings.get("driver", "af_packet"))
    with lab.start_daemon(**settings) as daemon:
        yield daemon
        assert daemon.process.running(), daemon.log()


@pytest.fixture
def start_daemon(require_lab, lab, nginx):
    """start_daemon(config, workers, driver) gives a daemon that stops with the test."""
    with contextlib.ExitStack() as daemons:
        def start(config="", workers=1, driver="af_packet"):
            require_lab(driver)
            return daemons.enter_context(lab.start_daemon(config, workers, driver))
        yield start


@pytest.fixture
def client(lab):
    return lab.new_client()


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def version(request):
    return request.param


@pytest.fixture(autouse=True)
def within_one_day():
    """Tests count on limits per day, whose window starts anew at midnight UTC."""
    if (left := 86400 - time.time() % 86400) < 30:
        time.sleep(left)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows what the appliance last logged beside a failure."""
    report = (yield).get_result()
    lab = getattr(item, "funcargs", {}).get("lab")
    if report.failed and lab:
        for process in lab.appliance.processes[-2:]:
            if process.log.exists():
                report.sections.append((process.log.name, process.output()[-4000:]))


def pytest_collection_modifyitems(items):
    slow_files = {item.path for item in items if item.get_closest_marker("waits")}
    items.sort(key=lambda item: item.path not in slow_files)
