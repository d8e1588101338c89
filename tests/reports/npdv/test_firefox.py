"""The page opens and answers in a second browser. A script in it drives it, and reports on the console."""

import json
import shutil
import subprocess
import threading

import pytest

from pyro_models.reports.npdv.page import write_report

PREFERENCES = {
    "devtools.console.stdout.content": True,
    "network.proxy.type": 0,
    "app.normandy.enabled": False,
}
DRIVER = """<script type="module">
const say = (found) => console.log("FOUND " + JSON.stringify(found).replaceAll('"', "'"));
window.onerror = (message) => say([message]);
const until = async (selector) => {
  while (!document.querySelector(selector)) await new Promise((resolve) => setTimeout(resolve, 50));
  return document.querySelector(selector).textContent;
};
await until("body[data-ready]");
const heading = await until("#panel h2");
Object.assign(document.querySelector("#search"), { value: "10" }).dispatchEvent(new Event("input"));
say([heading, await until("#count"), location.hash]);
</script>"""


def test_the_page_works_in_firefox(table, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on PATH")
    write_report(path := tmp_path / "report.html", *table)
    path.write_text(path.read_text(encoding="utf-8") + DRIVER, encoding="utf-8")
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in PREFERENCES.items())
    )
    command = [program, "--headless", "--offline", "--profile", tmp_path, path.as_uri() + "#show=cluster:1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as browser:
        (patience := threading.Timer(120, browser.kill)).start()
        found = next((line for line in browser.stdout if "FOUND" in line), "")
        patience.cancel()
        browser.kill()
    assert "['Cluster 1','51 points','#q=10']" in found  # The label 10, and the row of that number.
