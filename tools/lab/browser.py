"""Headless Chromium on a host."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .host import Host


@contextlib.contextmanager
def chromium(host: Host, profile: Path, *arguments: str,
             preferences: dict[str, Any] | None = None) -> Iterator[webdriver.Chrome]:
    """The calling thread stays in the host's namespace meanwhile, to reach the browser's driver."""
    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                     "--no-proxy-server", f"--user-data-dir={profile}", *arguments):
        options.add_argument(argument)
    options.add_experimental_option("prefs", preferences or {})
    options.ignore_local_proxy_environment_variables()
    driver = Service("/usr/bin/chromedriver")
    with host.entered(), webdriver.Chrome(service=driver, options=options) as browser:
        yield browser
