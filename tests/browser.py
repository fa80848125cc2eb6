"""Drive headless Chromium over its DevTools pipe, which needs no port and no driver."""

import base64
import contextlib
import json
import os
import subprocess

from support import program


class Browser:
    def __init__(self, commands, answers):
        self.commands, self.answers = commands, answers
        self.unread, self.events, self.count, self.session = b"", [], 0, {}
        target = self.ask("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.ask(f"{domain}.enable")
        self.ask("Emulation.setDeviceMetricsOverride", width=1280, height=1000, deviceScaleFactor=1, mobile=False)

    def _next(self):
        while b"\0" not in self.unread:
            data = os.read(self.answers, 1 << 20)
            assert data, "Chromium ended"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def ask(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (answer := self._next()).get("id") != self.count:
            pass
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._next()

    def value(self, expression):
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """Of the elements that a person can see."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(node => node.checkVisibility()).map(node => node.textContent.trim())")

    def click(self, selector):
        node = f"document.querySelector({json.dumps(selector)})"
        box = self.value(f"{node}.scrollIntoView({{block: 'center'}}); {node}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.ask("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))

    def complaints(self):
        logged = [event["entry"]["text"] for event in self.seen("Log.entryAdded")]
        return logged + self.seen("Runtime.exceptionThrown")

    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]


@contextlib.contextmanager
def chromium(profile):
    (their_input, commands), (answers, their_output) = os.pipe(), os.pipe()
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    # Chromium reads descriptor 3 and writes descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program("chromium"), *flags]
    with subprocess.Popen(command, stdin=their_input, stdout=their_output) as process:
        os.close(their_input)
        os.close(their_output)
        try:
            yield Browser(commands, answers)
        finally:
            process.terminate()
            os.close(commands)
            os.close(answers)
