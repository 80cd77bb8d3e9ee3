"""Uses the console of `covey local --sample` in Chromium, and leaves console.png. Superset's Python has Playwright."""

import os
import re
import subprocess
from contextlib import ExitStack

from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=document.title='ran'>"
REVENUE = """SELECT n_name, sum(l_extendedprice) AS revenue FROM lineitem JOIN orders ON l_orderkey = o_orderkey
JOIN customer ON o_custkey = c_custkey JOIN nation ON c_nationkey = n_nationkey GROUP BY 1 ORDER BY 2 DESC"""
FLAGS = "SELECT l_returnflag, sum(l_quantity) FROM lineitem GROUP BY 1"


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, text=True, **options))
    stack.callback(process.terminate)
    return process


def log_in(page, password):
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()


def check_overview(page, run):
    log_in(page, "wrong")
    expect(page.get_by_role("status")).to_contain_text("password authentication failed")
    run("CREATE RESOURCE POOL reports PRIORITY -10 MAXCONCURRENCY 4 RUNTIMECAP '5 min'", FLAGS, REVENUE)
    log_in(page, os.environ["PGPASSWORD"])
    expect(page.locator("#summary")).to_contain_text("3 of 3")
    expect(page.locator("#grid td .ACTIVE", has_text="★")).to_have_count(5)
    expect(page.locator("#storage")).to_contain_text("600,572")
    expect(page.locator("#pools")).to_contain_text("reports")
    expect(page.locator("#depots")).to_contain_text("Depots served")
    expect(page.locator(".chart")).to_have_count(4)
    page.get_by_role("button", name="SELECT n_name").click()
    expect(page.locator("#plan")).to_contain_text("Scan lineitem_super")
    expect(page.locator("#plan .stage").first).to_contain_text("25 rows")
    expect(page.locator("#plan")).to_contain_text("v_covey_node0003")
    expect(page.locator("main .error")).to_have_count(0)


def check_load_and_cancel(page, start_psql):
    endless = "INSERT INTO region SELECT g, 'a', 'b' FROM generate_series(5, 2000000000) g"
    load = start_psql(endless)
    expect(page.locator("#progress")).to_contain_text("Load into region_super")
    page.screenshot(path="console.png", full_page=True)
    page.get_by_role("button", name="Cancel", exact=True).click()
    assert "canceling statement due to user request" in load.communicate()[1]
    expect(page.locator("#progress")).to_contain_text("No recovery")


def check_actions(page):
    expect(page.get_by_role("button", name="Cancel rebalance")).to_be_disabled()
    page.get_by_role("button", name="Rebalance", exact=True).click()
    expect(page.get_by_role("status")).to_have_text("The shards are balanced.")
    page.get_by_role("button", name="Propose a design").click()
    expect(page.locator("#proposals")).to_contain_text("CREATE PROJECTION")


def check_text_stays_text(page, run):
    run(f'CREATE TABLE "{MARKUP}" AS SELECT 1 AS one', f'CREATE RESOURCE POOL "{MARKUP}"', f'SELECT * FROM "{MARKUP}"')
    page.get_by_role("button", name="SELECT * FROM").click()
    for panel in ("#storage", "#pools", "#queries", "#plan .stage"):
        expect(page.locator(panel)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("#storage")).to_be_empty()


with ExitStack() as stack:
    command = [os.environ["COVEY_BINARY"], "local", "--sample", "--port=0"]
    covey = start(
        stack, *command, stdout=subprocess.PIPE, env={**os.environ, "COVEY_PASSWORD": os.environ["PGPASSWORD"]}
    )
    port = next(match[1] for line in covey.stdout if (match := re.search(r"psql .* -p (\d+)", line)))
    site = next(match[1] for line in covey.stdout if (match := re.search(r"console is at (\S+)", line)))

    def start_psql(*statements):
        flags = [part for statement in statements for part in ("-c", statement)]
        psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", f"postgresql://dbadmin@127.0.0.1:{port}/covey", *flags]
        return start(stack, *psql, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def run(*statements):
        assert start_psql(*statements).communicate()[1] == ""

    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    browser = stack.enter_context(sync_playwright()).chromium.launch(
        executable_path="/usr/bin/chromium", args=[only_loopback]
    )
    page, requested, faults = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(site)
    check_overview(page, run)
    check_load_and_cancel(page, start_psql)
    check_actions(page)
    check_text_stays_text(page, run)
    assert faults == [] and all(url.startswith(site) for url in requested), (faults, requested)
