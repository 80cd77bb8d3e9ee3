"""Starts Superset on `covey local --sample`, and draws a chart in Chromium. Superset's own Python runs this."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import sync_playwright

PROGRAMS, FOLDER = Path(sys.executable).parent, Path.cwd()


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, text=True, **options))
    stack.callback(process.terminate)
    return process


def start_superset(stack):
    (FOLDER / "config.py").write_text('SECRET_KEY = "only for this test, and long enough"\nTALISMAN_ENABLED = False\n')
    os.environ.update(SUPERSET_HOME=str(FOLDER), SUPERSET_CONFIG_PATH=str(FOLDER / "config.py"))
    admin = "--username admin --password admin --firstname a --lastname a --email a@example.com"
    for command in ("db upgrade", f"fab create-admin {admin}", "init"):
        subprocess.run([PROGRAMS / "superset", *command.split()], check=True)
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    flags = ["--bind", f"fd://{listener.fileno()}", "--threads=4", "--timeout=300"]
    start(stack, PROGRAMS / "gunicorn", *flags, "superset.app:create_app()", pass_fds=[listener.fileno()])
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def draw_chart(page, uri):
    page.goto("/login/")
    page.fill("#username", "admin")
    page.fill("#password", "admin")
    page.press("#password", "Enter")
    page.wait_for_url("**/welcome/")
    headers = {"X-CSRFToken": page.request.get("/api/v1/security/csrf_token/").json()["result"]}

    def call(path, **data):
        reply = page.request.fetch(
            f"/api/v1/{path}", method="POST" if data else "GET", data=data or None, headers=headers
        )
        assert reply.ok, reply.text()
        return reply.json()

    database = call("database/", database_name="covey", sqlalchemy_uri=uri)["id"]
    tables = call(f"database/{database}/tables/?q=(schema_name:public)")["result"]
    assert len(tables) == 8 and "lineitem" in [table["value"] for table in tables], tables
    dataset = call("dataset/", database=database, schema="public", table_name="lineitem")["id"]
    form = {"viz_type": "pie", "groupby": ["l_returnflag"], "metric": "count", "datasource": f"{dataset}__table"}
    source = {"datasource_id": dataset, "datasource_type": "table"}
    chart = call("chart/", slice_name="Returns", viz_type="pie", params=json.dumps(form), **source)["id"]

    with page.expect_response(re.compile("/api/v1/chart/data")) as reply:
        page.goto(f"/explore/?slice_id={chart}")
    rows = reply.value.json()["result"][0]["data"]
    assert {row["l_returnflag"]: row["count"] for row in rows} == {"A": 147790, "N": 304481, "R": 148301}, rows
    page.wait_for_function("""() => {
        const canvas = document.querySelector('.chart-container canvas');
        const pixels = canvas?.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
        return pixels && pixels.filter(part => part > 0).length > pixels.length / 10;
    }""")
    page.screenshot(path="chart.png")


with ExitStack() as stack:
    covey = start(stack, os.environ["COVEY_BINARY"], "local", "--sample", "--port=0", stdout=subprocess.PIPE)
    site = start_superset(stack)
    port = next(match[1] for line in covey.stdout if (match := re.search(r"psql .* -p (\d+)", line)))
    # Superset's pages name other sites, which the browser must not reach.
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    browser = stack.enter_context(sync_playwright()).chromium
    page = browser.launch(executable_path="/usr/bin/chromium", args=[only_loopback]).new_page(base_url=site)
    page.set_default_timeout(180_000)
    draw_chart(page, f"postgresql://dbadmin@127.0.0.1:{port}/covey")
