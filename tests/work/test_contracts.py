import codecs
import json

import jsonschema
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from accounts.models import Event, User
from registry.models import Repository
from tests.support.work import code_of, contract
from workitems import contracts
from workitems.models import WorkItem

FULL = contract(
    intent="Café",
    allowed_change_scope={"paths": ["src/**"], "modules": ["shop"]},
    allowed_architecture_delta={
        "new_third_party_dependencies": 0,
        "new_privileges": 0,
        "new_tables": 1,
    },
    required_tests=["git status", "unit tests", "test coverage", "no-such-program --all"],
    team={"channel": "#shop"},
)


def test_import_keeps_unknown_fields_and_says_what_is_enforced(desk, plain):
    plain.configure(tests={"unit tests": "sh -c true"}, budgets={"new_tables": "echo 0"})

    answer = desk.send(FULL)

    assert (answer.status_code, answer.json()["state"], answer.json()["contract"]) == (
        201,
        "draft",
        FULL,
    )
    assert {one["field"]: one["status"] for one in answer.json()["assessment"]} == {
        "task_id": "enforced",
        "intent": "informational",
        "allowed_change_scope.paths": "enforced",
        "allowed_change_scope.modules": "informational",
        "allowed_architecture_delta.new_third_party_dependencies": "enforced",
        "allowed_architecture_delta.new_privileges": "unmeasured",
        "allowed_architecture_delta.new_tables": "enforced",
        "required_tests.0": "enforced",
        "required_tests.1": "enforced",
        "required_tests.2": "unmeasured",
        "required_tests.3": "unmeasured",
        "team": "informational",
    }


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"task_id": None}, "`task_id`: Field required"),
        ({"task_id": "two words"}, "`task_id`"),
        ({"intent": " "}, "`intent`: it is blank"),
        ({"task_revision": "2"}, "`task_revision`"),
        ({"forbiden_change_scope": {}}, "Did you mean `forbidden_change_scope`?"),
        ({"requiredTests": []}, "Did you mean `required_tests`?"),
        ({"allowed_change_scope": {"path": []}}, "`allowed_change_scope`: `path` is not known"),
        ({"allowed_change_scope": {"paths": ["../x"]}}, "`allowed_change_scope.paths.0`"),
        ({"allowed_change_scope": {"paths": ["*a" * 9]}}, "at most 8 wildcards"),
        ({"forbidden_change_scope": {"paths": ["!src"]}}, "negated"),
        ({"allowed_architecture_delta": {"new_thirdparty_dependency": 0}}, "Did you mean"),
        ({"allowed_architecture_delta": {"new_privileges": -1}}, "new_privileges`"),
        ({"base_repo_revision": "--all"}, "`base_repo_revision`"),
        ({"notes": "x" * contracts.SIZE_LIMIT_BYTES}, "larger than 256 KiB"),
    ],
)
def test_an_error_names_its_field(fields, words):
    with pytest.raises(contracts.ContractError) as refused:
        contracts.validate(contract() | fields)
    assert words in str(refused.value)


def test_stray_spaces_and_a_point_in_a_whole_number_change_nothing():
    loose = contract(" T-1 ", task_revision=2.0, canonical_state=["tax "])
    assert contracts.validate(loose) == contracts.validate(
        contract(task_revision=2, canonical_state=["tax"])
    )


def test_however_the_file_was_saved_it_is_the_same_item_by_upload_or_api(desk, client):
    text = json.dumps(FULL, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    client.force_login(User.objects.create_user("person", is_staff=True, role="dispatcher"))
    form = {"repository": Repository.objects.get().pk}

    for saved, said in (
        (codecs.BOM_UTF8 + text.encode(), "T-1 is at revision 1"),
        (text.encode("utf-16"), "T-1 has this contract already"),
        (text.encode("utf-16-be"), "T-1 has this contract already"),
    ):
        upload = SimpleUploadedFile("task.json", saved)
        page = client.post(
            "/admin/workitems/workitem/add/", {**form, "contract": upload}, follow=True
        )
        assert said in page.text
    body = f'{{"repository": "plain", "contract": {text}}}'.encode("utf-16")

    assert desk.lead.http.post("/api/v1/work-items/", body, "application/json").status_code == 200
    assert WorkItem.objects.get().contract == FULL
    assert Event.objects.filter(action__startswith="work_item").count() == 1


def test_a_body_past_its_limits_gets_a_4xx(desk):
    def nested(depth):
        return json.loads("[" * depth + "]" * depth)

    item = desk.ready()
    fence = desk.claim(item)
    for notes, status in (("a\0b", 400), ({"a\0": 1}, 400), (nested(40), 400), ("x" * 2**20, 413)):
        assert desk.send(contract("T-2", notes=notes)).status_code == status
        assert desk.dispatch(item, payload=notes).status_code == status
        assert desk.call_back(item, fence, 1, notes=notes).status_code == status
    assert desk.call_back(item, fence, 1, notes="x" * 70_000).status_code == 400
    assert desk.call_back(item, fence, 1, notes=nested(20)).status_code == 200
    twice = '{"repository": "plain", "contract": {"task_id": "a", "task_id": "b", "intent": "x"}}'
    assert (
        "given twice" in desk.lead.http.post("/api/v1/work-items/", twice, "application/json").text
    )


def test_only_a_higher_revision_replaces_a_contract_and_it_fences_the_lease(desk):
    item = desk.ready(task_revision=2)
    fence = desk.claim(item)

    assert desk.send(contract(task_revision=2)).json()["state"] == "leased"
    for other in (contract(task_revision=2, intent="Other"), contract(task_revision=1)):
        assert code_of(desk.send(other)) == (409, "revision_conflict")
    revised = desk.send(contract(task_revision=3, intent="Other")).json()

    assert (revised["id"], revised["state"], revised["contract"]["intent"]) == (
        item,
        "ready",
        "Other",
    )
    assert code_of(desk.act(item, "renew", fence=fence)) == (409, "lease_lost")
    assert desk.claim(item) == fence + 1


def test_two_owners_cannot_claim_one_canonical_state_while_both_are_live(desk):
    first = desk.add(contract("A", semantic_owner="billing", canonical_state=["invoices", "tax"]))
    rival = contract("B", semantic_owner="shipping", canonical_state=["tax"])

    assert code_of(desk.send(rival)) == (409, "owner_conflict")
    colleague = desk.add(contract("C", semantic_owner="billing", canonical_state=["tax"]))
    for item in (first, colleague):
        desk.act(item, "cancel", desk.lead)
    assert desk.send(rival).status_code == 201


def test_the_published_schema_takes_a_contract_and_refuses_a_wrong_one(client):
    schema = client.get("/api/v1/schema/contract/").json()

    jsonschema.validate(FULL, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"task_id": "T-1"}, schema)
