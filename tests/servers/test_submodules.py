import socket

import pytest

from registry.remotes.credentials import InvalidRemote, Remote
from registry.remotes.submodules import absolute_url
from tests.support.projects import Project


def pin(project, path, commit, url=None):
    """What `git submodule add` would commit, with no clone."""
    if url:
        project.git("config", "--file=.gitmodules", f"submodule.{path}.path", path)
        project.git("config", "--file=.gitmodules", f"submodule.{path}.url", url)
    if commit:
        (project.path / path).mkdir(parents=True, exist_ok=True)
        project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")


@pytest.fixture
def library(tmp_path):
    """It has a submodule itself, in which there is a large file."""
    fonts, library = Project(tmp_path / "fonts"), Project.plain(tmp_path / "library")
    fonts.git("lfs", "install", "--local")
    fonts.git("lfs", "track", "*.bin")
    fonts.write("serif.bin", "glyphs")
    pin(library, "fonts", fonts.push(), "../../fonts/remote.git")
    library.push()
    return library


@pytest.fixture
def shop(plain, library):
    verify = "grep glyphs 'vendor/a lib/fonts/serif.bin' && grep two vendor/*/notes.txt"
    # It passes without the submodule too, so only the cache's inputs can bring that to it.
    setup = "cp vendor/*/notes.txt installed; true"
    commands = [verify, "test -f installed", "git diff --exit-code"]
    plain.configure(queue={"setup": setup, "verify": commands})
    with plain.on_main():
        pin(plain, "vendor/a lib", library.tip(), "../../library/remote.git")
        pin(plain, "stray", "1" * 40)
    return plain


def bump(shop, name, commit, url=None):
    with shop.branch(name):
        pin(shop, "vendor/a lib", commit, url)
    return name


def test_verify_gets_them_and_only_from_urls_that_the_target_names(
    https, world, shop, library, doctor
):
    world.register(shop, f"https://bot:hunter2@{https[0]}/plain/remote.git")
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        url = f"https://127.0.0.1:{elsewhere.getsockname()[1]}/other.git"
        with library.branch("nested"):
            pin(library, "other", "2" * 40, url)
        with library.branch("redirected"):
            pin(library, "fonts", None, url)
        with shop.branch("added"):
            pin(shop, "other", "2" * 40, url)
        broken = library.tip(library.file_branch("broken", "notes.txt"))
        branches = {
            bump(shop, "breaks", broken): "rejected: verify_failed",
            bump(shop, "unpushed", "3" * 40): "rejected: content_missing",
            bump(shop, "nested", library.tip("nested")): "rejected: content_missing",
            bump(shop, "redirected", library.tip("redirected")): "rejected: content_missing",
            "added": "rejected: content_missing",
            bump(shop, "moved", library.tip(library.file_branch("next")), url): "landed",
        }
        assert doctor(shop)["content"]["status"] == "ok"
        entries = [world.land(shop, branch, by=world.admin)[0] for branch in branches]
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()

    assert world.outcomes(entries) == list(branches.values())
    assert "does not name the URL of the submodule vendor/a lib/other" in str(entries[2]["reason"])


def test_one_that_cannot_be_read_blames_no_branch(ssh, https, world, shop, library, doctor):
    world.register(shop, f"{ssh}{shop.remote}")
    with shop.on_main():
        pin(shop, "vendor/a lib", None, f"https://{https[0]}/library/remote.git")
    (waiting,) = world.land(shop, shop.file_branch("docs"))
    (unapproved,) = world.land(shop, bump(shop, "mend", None, "../../library/remote.git"))

    assert (waiting["reason"]["code"], waiting["state"] != "rejected") == ("unavailable", True)
    assert "The submodule vendor/a lib could not be fetched" in waiting["reason"]["message"]
    assert world.outcome(unapproved) == "waiting: needs_approval"
    assert doctor(shop)["content"]["status"] == "error"

    # An entry keeps its place for two more tries.
    world.pass_time()
    world.pass_time()
    without = '[queue]\nverify = ["rmdir vendor/*"]\nsubmodules = false\n'
    (mend,) = world.land(shop, shop.file_branch("off", ".factoryops.toml", without), by=world.admin)
    assert (mend["reason"], mend["state"]) == (None, "landed")
    world.pass_time()
    assert world.outcome(waiting["id"]) == "landed"


def test_land_takes_a_commit_from_a_worktrees_clone_and_fetches_the_rest(shop, library, tmp_path):
    fetched = bump(shop, "fetched", library.tip(library.file_branch("next")))
    (result,) = shop.cli_json("land", fetched)[1]["results"]
    assert (result["reason"], result["state"]) == (None, "landed")

    tree, clone = tmp_path / "agent", tmp_path / "agent/vendor/a lib"
    shop.git("worktree", "add", "-b", "local", tree, "main")
    update = ("submodule", "update", "--init", "vendor/a lib")
    shop.git("-c", "protocol.file.allow=always", *update, cwd=tree)
    shop.git("commit", "--allow-empty", "--message=Not pushed", cwd=clone)
    shop.git("commit", "--all", "--message=Bump", cwd=tree)
    (result,) = shop.cli_json("land", "local")[1]["results"]
    assert (result["state"], result["reason"]) == ("landed", None)


@pytest.mark.parametrize(
    "parent",
    ["https://host/team/shop.git/", "git@host:team/shop.git", "git@host:shop", "/srv/shop"],
)
def test_a_relative_url_is_read_as_git_reads_it(plain, parent):
    plain.git("remote", "set-url", "origin", parent)
    urls = {"beside": "../lib.git", "inside": "./lib", "again": ".././other/lib"}
    for name, url in urls.items():
        pin(plain, name, "1" * 40, url)
    plain.git("submodule", "init")

    for name, url in urls.items():
        assert absolute_url(url, parent) == plain.git("config", f"submodule.{name}.url")


def test_the_credential_stays_on_its_server_and_no_local_folder_is_read():
    remote = Remote.parse("https://bot:hunter2@host/team/shop.git")
    others = ("https://host/lib.git", "https://host:8443/a", "http://host/a", "git@host:a")

    assert [bool(remote.beside(url).credential) for url in others] == [True, False, False, False]
    for url in ("/srv/other.git", "FILE:///srv/other.git", "ext::true", "-u"):
        with pytest.raises(InvalidRemote):
            remote.beside(url)
