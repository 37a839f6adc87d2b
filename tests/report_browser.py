"""Just enough of the DevTools protocol to open a page in headless Chromium and draw on it with the mouse."""

import json
import shutil
import subprocess
import tempfile
import threading

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe"]
NO_NETWORK = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]


class Browser:
    def __init__(self, page, width=1240, height=900):
        self.profile = tempfile.mkdtemp()
        # Chromium reads commands from descriptor 3 and answers on 4, each a JSON text that ends in a zero byte.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *FLAGS, *NO_NETWORK]
        command.append(f"--user-data-dir={self.profile}")
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.watchdog = threading.Timer(120, self.process.kill)
        self.watchdog.start()
        self.session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        # The blank page has a load event too, so wait for the one with this navigation's loader.
        loaded = {"name": "load", "loaderId": self.call("Page.navigate", url=page.as_uri())["loaderId"]}
        while not any(loaded.items() <= event["params"].items() for event in self.events):
            self.events.append(self.receive())
        # Chromium drops mouse input until it has shown a frame.
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()  # it exits when its pipe closes
        self.watchdog.cancel()
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self):
        text = bytearray()
        while (byte := self.process.stdout.read(1)) not in (b"", b"\0"):
            text += byte
        return json.loads(text)

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            self.events.append(message)
        return message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"[...document.querySelectorAll('{selector}')].map(node => node.textContent)")

    def drag(self, selector, points):
        """Press, move and release the mouse; `points` are (x, y) from 0 to 1 within the element."""
        box = self.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        kinds = ["mousePressed", *["mouseMoved"] * (len(points) - 1), "mouseReleased"]
        for kind, (x, y) in zip(kinds, [*points, points[-1]]):
            at = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)
