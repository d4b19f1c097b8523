"""Firefox and WebKit from Debian's packages, through WebDriver: Playwright drives only its own builds."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from selenium import webdriver

from tests.browsers.window import Window
from tests.page.conftest import proxy, server, signed_in
from tests.support.waiting import missing, program

__all__ = ["proxy", "server", "signed_in"]


@contextlib.contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield driver


@contextlib.contextmanager
def webkit():
    options = webdriver.WebKitGTKOptions()
    options.binary_location = str(
        next(Path("/usr/lib").glob("*/webkit2gtk-4.*/MiniBrowser"), None) or missing("WebKit")
    )
    options.add_argument("--automation")
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1400x1000x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:  # it has no headless mode
        try:
            display = {
                "DISPLAY": f":{screen.stdout.readline().strip()}",
                "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
            }
            service = webdriver.WebKitGTKService(program("WebKitWebDriver"), env=os.environ | display)
            with webdriver.WebKitGTK(options, service) as driver:
                yield driver
        finally:
            screen.terminate()


@pytest.fixture(scope="module", params=[firefox, webkit])
def driver(request):
    with request.param() as driver:
        yield driver


@pytest.fixture
def window(driver, server, signed_in):
    """A new chat as alice. Script errors and breaches of the Content-Security-Policy fail the test."""
    driver.set_window_size(1280, 900)
    driver.get(f"{server.url}/healthz")
    driver.delete_all_cookies()
    for name, value in signed_in.cookies.items():
        driver.add_cookie({"name": name, "value": value})
    window = Window(driver, server.url).go("/static/sessions_app/icon.svg")
    window.run("localStorage.clear(); sessionStorage.clear()")
    yield window.go("/")
    assert window.faults() == []
