"""Headless Chromium, with the few things that the page tests ask of it."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

# It resolves no name, so it can reach only the tests' own server.
FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
)


class Chromium(webdriver.Chrome):
    def __init__(self):
        if not (shutil.which("chromium") and shutil.which("chromedriver")):
            pytest.skip("needs chromium and chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS:
            options.add_argument(flag)
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def one(self, selector):
        return self.find_element("css selector", selector)

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def move(self, selector):
        self.one(selector).click()
        self.wait()

    def wait(self):
        WebDriverWait(self, 120, 0.02).until(lambda _: self.all('body[aria-busy="false"]'))

    def resize(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def until(self, condition):
        WebDriverWait(self, 60, 0.02).until(lambda _: condition())

    def fetched(self):
        return self.execute_script(
            "return performance.getEntriesByType('resource').map(e => e.name)"
        )

    def errors(self):
        """Which include whatever the content security policy blocked."""
        return [entry for entry in self.get_log("browser") if entry["level"] == "SEVERE"]
