import pytest


@pytest.mark.parametrize("old", [b"", b"\xef\xbb\xbf# Rules\r\n\r\nBe brief."])
def test_the_section_for_agents_is_offered_and_then_added_once(plain, old):
    guide = plain.path / "AGENTS.md"
    if old:
        guide.write_bytes(old)

    assert "init --agents" in plain.cli("init").stdout
    assert guide.exists() == bool(old)
    plain.cli("init", "--agents")
    again = plain.cli("init", "--agents")

    text = guide.read_bytes()
    assert (text.startswith(old), text.count(b"## Landing changes")) == (True, 1)
    assert text.count(b"\r\n") == (text.count(b"\n") if old else 0)
    assert b"restack --onto origin/main`" in text
    assert "AGENTS.md" not in again.stdout
