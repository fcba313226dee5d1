"""A headless Chromium of the tests' own, driven over its DevTools protocol on loopback."""

import base64
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.sync.client import connect

LAPTOP = 1366, 768
_DEADLINE = 120
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-extensions --remote-debugging-port=0"
)


class Browser:
    def __init__(self, socket):
        self._socket, self._ids, self._session = socket, itertools.count(1), {}
        self.errors, self.requests = [], []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(*LAPTOP)

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._socket.send(json.dumps(request))
        while (message := json.loads(self._socket.recv(_DEADLINE))).get("id") != request["id"]:
            if message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
                self.errors.append(message["params"])
            elif message.get("method") == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        assert "error" not in message, message
        return message["result"]

    def cpu_seconds(self):
        """Of all its processes."""
        page, self._session = self._session, {}
        processes = self.call("SystemInfo.getProcessInfo")["processInfo"]
        self._session = page
        return sum(process["cpuTime"] for process in processes)

    def resize(self, width, height):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def open(self, path):
        self.call("Page.navigate", url="about:blank")
        self.errors.clear()
        self.requests.clear()
        self.call("Page.navigate", url=Path(path).resolve().as_uri())
        self.wait("location.protocol === 'file:' && document.readyState === 'complete'")

    def run(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait(self, condition):
        deadline = time.monotonic() + _DEADLINE
        while not self.run(f"Boolean({condition})"):
            assert not self.errors
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def texts(self, selector):
        """Of the visible elements that match."""
        found = f"[...document.querySelectorAll({selector!r})]"
        return self.run(f"{found}.filter(one => one.checkVisibility()).map(one => one.textContent.trim())")

    def click(self, selector, across=0.5):
        """With the mouse, at a share of the element's width."""
        element = f"document.querySelector({selector!r})"
        box = self.run(
            f"{element}.scrollIntoView({{block: 'nearest'}}); {element}.getBoundingClientRect().toJSON()"
        )
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def choose(self, selector, value):
        element = f"document.querySelector({selector!r})"
        self.run(f"{element}.value = {json.dumps(value)}; {element}.dispatchEvent(new Event('change'))")

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "Install chromium"
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # It does not start as root otherwise.
        process = subprocess.Popen(
            [program, *flags, "about:blank"], stderr=subprocess.DEVNULL, start_new_session=True
        )
        try:
            address, deadline = Path(profile, "DevToolsActivePort"), time.monotonic() + _DEADLINE
            while not (address.exists() and len(parts := address.read_text().split()) == 2):
                assert process.poll() is None, "Chromium did not start"
                assert time.monotonic() < deadline, "Chromium did not start"
                time.sleep(0.05)
            url = f"ws://127.0.0.1:{parts[0]}{parts[1]}"
            with connect(
                url, max_size=None, proxy=None, open_timeout=_DEADLINE, ping_interval=None
            ) as socket:
                yield Browser(socket)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
