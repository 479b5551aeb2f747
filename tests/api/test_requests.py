"""Bad input, repeats and pages."""

from accounts.models import Token
from queues.landing.task_queues import WORKER_QUEUES
from queues.models import Entry
from queues.services import health
from tests.support.threads import in_threads


def test_a_bad_submission_gets_a_clear_error_and_queues_nothing(world, plain):
    plain.file_branch("docs")
    elsewhere = plain.tip(plain.file_branch("other"))
    world.register(plain)
    cases = [
        ({"branch": "dcos"}, 422, "unknown_branch", "Did you mean 'docs'?"),
        ({"branch": "--upload-pack=touch x"}, 400, "invalid_branch", "not a valid branch name"),
        ({"branch": "-f"}, 400, "invalid_branch", "'-f'"),
        ({"branch": "do*"}, 400, "invalid_branch", "'do*'"),
        ({"branch": "docs:main"}, 400, "invalid_branch", "'docs:main'"),
        ({"branch": "a\0b"}, 400, "parse_error", "`branch` holds a NUL"),
        ({"branch": "main"}, 422, "invalid_branch", "the target itself"),
        ({"branch": None}, 400, "invalid", "Give either `branch` or"),
        ({"repository": "plian"}, 404, "unknown_repository", "Did you mean 'plain'?"),
        ({"head_sha": elsewhere}, 422, "unknown_commit", "is not on docs"),
        ({"head_sha": "--all"}, 400, "invalid", "hexadecimal"),
        ({"priorty": 1}, 400, "invalid", "Did you mean 'priority'?"),
        ({"priority": 10**12}, 400, "invalid", "between"),
        ({"waive": ["history_edited"]}, 400, "invalid", "needs a reason"),
        ({"waive": ["conflict"], "reason": "x"}, 400, "invalid", "cannot be waived"),
    ]
    for change, status, code, words in cases:
        answer = world.admin.post("entries/", **{"repository": "plain", "branch": "docs", **change})
        problem = answer.json()
        assert (answer.status_code, problem["code"], problem["retryable"]) == (status, code, False)
        assert words in problem["detail"]
    assert not Entry.objects.exists()


def test_a_bad_repository_gets_a_clear_error_and_is_not_registered(world, plain, tmp_path):
    world.register(plain)
    plain.git("init", "--bare", tmp_path / "empty")
    cases = [
        ({"url": str(tmp_path / "nowhere")}, "unreachable_remote"),
        ({"url": str(tmp_path / "empty")}, "unknown_branch"),
        ({"url": "--upload-pack=x"}, "invalid_url"),
        ({"url": "ext::sh -c x"}, "invalid_url"),
        ({"url": "relative/path"}, "invalid_url"),
        ({"target": "trunk"}, "unknown_branch"),
        ({"name": "../up"}, "invalid"),
        ({"name": "plain"}, "already_exists"),
    ]
    for change, code in cases:
        answer = world.admin.post(
            "repositories/", **{"name": "new", "url": str(plain.remote), **change}
        )
        assert answer.json()["code"] == code
    assert [row["name"] for row in world.admin.get("repositories/").json()["results"]] == ["plain"]


def test_a_malformed_request_is_a_problem_not_a_crash(world):
    def post(body, content_type="application/json"):
        return world.admin.http.post("/api/v1/entries/", body, content_type)

    answers = {
        "broken": (post("{"), 400),
        "a list": (post("[]"), 400),
        "deep": (post("[" * 100_000), 400),
        "not text": (post(b"\xff"), 400),
        "half a character": (post('{"\\ud800": 1, "branch": "\\ud800"}'), 400),
        "huge": (post(" " * 2_000_000), 413),
        "a form": (post("a=b", "application/x-www-form-urlencoded"), 415),
        "chunks": (
            world.admin.http.post("/api/v1/entries/", headers={"Transfer-Encoding": "chunked"}),
            411,
        ),
        "no route": (world.admin.get("entries"), 404),
        "huge id": (world.admin.get(f"entries/{10**30}/"), 404),
        "no entry": (world.admin.get("entries/7/"), 404),
        "bad wait": (world.admin.get("entries/7/", wait="nan"), 400),
        "bad limit": (world.admin.get("events/", limit=0), 400),
        "bad filter": (world.admin.get("entries/", state="done"), 400),
        "NUL filter": (world.admin.get("events/", actor="\0"), 400),
        "bad method": (world.admin.http.delete("/api/v1/events/"), 405),
    }
    for name, (answer, status) in answers.items():
        assert answer.status_code == status, name
        assert {"type", "title", "status", "detail", "code", "hint", "retryable"} <= set(
            answer.json()
        )


def test_a_repeat_gets_the_first_answer_and_another_body_gets_422(world, plain):
    world.register(plain)
    body = {"repository": "plain", "branch": plain.file_branch("docs")}
    first = world.agent.post("entries/", key="k", **body)
    plain.push()

    repeat = world.agent.post("entries/", key="k", **body)
    altered = world.agent.post("entries/", key="k", **body, reason="other")

    assert (repeat.status_code, repeat.json()) == (201, first.json())
    assert (altered.status_code, Entry.objects.count()) == (422, 1)


def test_racing_repeats_take_effect_once(world):
    def create():
        return world.admin.post("tokens/", key="k", name="new", role="agent").json()["token"]

    assert len(set(in_threads(*[create] * 6))) == 1
    assert Token.objects.filter(user__username="new").count() == 1


def test_lists_page_newest_first_and_events_read_forward(world):
    def all_pages(**query):
        page = world.admin.get("events/", limit=1, **query).json()
        while True:
            yield from (event["id"] for event in page["results"])
            if page["next"] is None:
                return
            page = world.admin.http.get(page["next"]).json()

    newest_first = list(all_pages())

    assert len(newest_first) == 6
    assert list(all_pages(after=newest_first[-1])) == sorted(newest_first)[1:]


def test_healthz_is_200_only_with_beat_and_every_worker_alive(world, client):
    health.pulse(*WORKER_QUEUES)
    assert (client.get("/healthz").status_code, client.get("/healthz").json()["silent"]) == (
        503,
        ["beat"],
    )

    world.pass_time()

    assert client.get("/healthz").status_code == 200
