import json

import pytest

from tests.support.projects import SCHEMA, codes


def test_repair_writes_one_tip_snapshot_and_nothing_else(drizzle):
    shop = drizzle("postgresql")
    for name in ("posts", "likes", "tags"):
        shop.add_table(name)
        shop.generate(name)
    lost = json.loads(shop.read("drizzle/meta/0003_snapshot.json"))
    for number in (1, 2, 3):
        shop.remove(f"drizzle/meta/000{number}_snapshot.json")
    shop.commit()

    status, answer = shop.cli_json("repair")

    assert (status, answer["written"]) == (0, ["drizzle/meta/0003_snapshot.json"])
    assert shop.git("status", "--porcelain") == "?? drizzle/meta/0003_snapshot.json"
    restored = json.loads(shop.read("drizzle/meta/0003_snapshot.json"))
    assert restored["prevId"] == json.loads(shop.read("drizzle/meta/0000_snapshot.json"))["id"]
    assert restored["tables"] == lost["tables"]
    assert shop.cli_json("repair")[1]["written"] == []
    shop.push()
    shop.assert_kit_is_content()


@pytest.mark.parametrize("column", ['text("city"), bio: text("bio")', 'text("city").notNull()'])
def test_repair_will_not_hide_a_change_that_has_no_sql(drizzle, column):
    shop = drizzle()
    shop.replace(SCHEMA, 'text("city")', column)
    shop.commit()

    status, answer = shop.cli_json("repair")

    assert (status, codes(answer["findings"])) == (1, ["missing_migration"])
    assert shop.git("status", "--porcelain") == ""
    assert shop.cli_json("repair", "--force")[1]["written"] == ["drizzle/meta/0000_snapshot.json"]
