"""Rate limits, metrics, logs and the settings for a deployment."""

import json
import logging
import os
import secrets
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from accounts.web import throttling
from accounts.web.request_log import JsonFormatter
from factoryops import variables
from factoryops.errors import CannotRun
from tests.support.browser import staff
from tests.support.world import Caller


def test_a_token_that_asks_too_often_waits_and_no_other_does(world, settings, monkeypatch):
    settings.FACTORYOPS_REQUESTS_PER_MINUTE, now = 3, [1e12]
    monkeypatch.setattr(throttling, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    *allowed, refused = (world.agent.get("queues/") for _ in range(4))

    assert [answer.status_code for answer in allowed] == [200] * 3
    assert (refused.status_code, refused["Retry-After"]) == (429, "20")
    assert (refused.json()["code"], refused.json()["retryable"]) == ("rate_limited", True)
    assert world.admin.get("queues/").status_code == 200
    now[0] += 20
    assert [world.agent.get("queues/").status_code for _ in range(2)] == [200, 429]


def test_metrics_need_a_token_and_show_only_its_repositories(world, plain, client):
    world.land(plain, plain.file_branch("docs"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    world.submit(plain, plain.file_branch("more"))

    def scrape(caller):
        text = caller.http.get("/metrics", headers={"Accept": "text/plain"}).text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return {(s.name.removeprefix("factoryops_"), *s.labels.values()): s.value for s in samples}

    seen = scrape(world.agent)

    assert client.get("/metrics").status_code == 401
    assert seen["ended_total", "plain", "landed", "main"] == 1
    assert [seen["entries", "plain", state, "main"] for state in ("waiting", "queued")] == [1, 0]
    assert (seen["pauses", "plain", "main"], seen["alive", "verifying"]) == (1, 0)
    assert seen["request_seconds_count", "201"] >= 3
    assert [key for key in scrape(Caller("other", "viewer", ["other"])) if "plain" in key] == []


def test_a_request_has_one_id_in_its_answer_its_error_and_its_log(world, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    caplog.set_level(logging.INFO, "factoryops.requests")

    own, made_up = (
        world.agent.http.get("/api/v1/entries/7/?wait=0", headers={"X-Request-ID": given})
        for given in ("trace-1", '"}\x1b')
    )

    ids = [answer["X-Request-ID"] for answer in (own, made_up)]
    assert (ids[0], ids[1].isalnum(), made_up.json()["request_id"]) == ("trace-1", True, ids[1])
    logged = [json.loads(line) for line in caplog.text.splitlines()]
    assert [(one["request_id"], one["status"], one["actor"], one["message"]) for one in logged] == [
        (name, 404, "agent", "GET /api/v1/entries/7/") for name in ids
    ]


def test_behind_a_proxy_a_lockout_holds_for_the_address_that_the_proxy_saw(world, client, settings):
    settings.AXES_CLIENT_IP_CALLABLE = "accounts.web.proxy.client_address"
    name = staff("admin").username

    def log_in(password, forwarded):
        form = {"username": name, "password": password}
        return client.post(
            "/admin/login/", form, headers={"X-Forwarded-For": forwarded}
        ).status_code

    for guess in range(10):
        log_in("guess", f"198.51.100.{guess}, 192.0.2.1")

    assert [log_in("secret", address) for address in ("192.0.2.1", "192.0.2.2")] == [429, 302]


def test_djangos_deployment_check_is_clean(tmp_path):
    given = {
        "HOME": str(tmp_path),
        "BEHIND_PROXY": "1",
        "SECRET_KEY": secrets.token_hex(32),
    }
    done = subprocess.run(
        [sys.executable, "manage.py", "check", "--deploy", "--fail-level=WARNING"],
        env=os.environ
        | {f"FACTORYOPS_{name}": value for name, value in given.items()}
        | {"DJANGO_SETTINGS_MODULE": "factoryops.settings"},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, "no issues" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("text", ["1h", "6,000", "nan", "9999999999"])
def test_a_variable_that_is_no_plain_number_is_refused_by_name(monkeypatch, text):
    monkeypatch.setenv("FACTORYOPS_STALL_MINUTES", text)

    with pytest.raises(CannotRun, match="FACTORYOPS_STALL_MINUTES"):
        variables.number("STALL_MINUTES", 60)


def test_variables_may_be_empty_or_padded(monkeypatch):
    for name, text in {"A": "", "B": " 1.5\r", "C": "a.example, b.example", "D": "True"}.items():
        monkeypatch.setenv(f"FACTORYOPS_{name}", text)

    assert (variables.count("A", 5), variables.number("B", 5)) == (5, 1.5)
    assert (variables.names("C"), variables.switch("D")) == (["a.example", "b.example"], True)
