"""Know cancelled work by what it changes, since a cherry-pick, rebase or squash has a new id."""

from queues.models import CancelledCommit
from registry.models import Repository
from registry.remotes.git import Git, is_object_id
from registry.remotes.mirror import Mirror, is_branch_name
from workitems.selectors import cancelled_commits


def originals(repository: Repository, mirror: Mirror, *, head: str, tip: str) -> list[str]:
    """The commits of cancelled items whose change the branch makes again."""
    if not (reported := cancelled_commits(repository)):
        return []
    rows = CancelledCommit.objects.filter(item__repository=repository)
    known = set(rows.values_list("item", "commit"))
    for item, branch, commit in reported:
        if (item, commit) not in known:
            defaults = {"patch_ids": _patch_ids_of_work(mirror, branch, commit, tip)}
            CancelledCommit.objects.get_or_create(item_id=item, commit=commit, defaults=defaults)
    own = mirror.git.text("rev-list", "--no-merges", f"{tip}..{head}").split()
    made = _patch_ids(mirror.git, own, head=head, tip=tip)
    copied = rows.filter(patch_ids__overlap=made, commit__in=[commit for *_, commit in reported])
    return list(copied.values_list("commit", flat=True))


def _patch_ids_of_work(mirror: Mirror, branch: str, commit: str, tip: str) -> list[str]:
    """Of its last commit, and of the whole. Those beneath may be another item's."""
    git = mirror.git
    if not git.resolve(commit) and is_branch_name(branch):
        mirror.fetch_branch(branch)
    # It may be here without its files, if its download was given up.
    head = git.resolve(commit) or commit
    if not (is_object_id(head) and mirror.obtain(head, ref=f"refs/heads/{branch}")):
        return []
    last = git.text("rev-list", "--first-parent", "--no-merges", "-1", f"{tip}..{head}").split()
    return _patch_ids(git, last, head=head, tip=tip)


def _patch_ids(git: Git, commits: list[str], *, head: str, tip: str) -> list[str]:
    """One for each commit, and one for all that `head` adds to `tip`."""
    base = git.run("merge-base", tip, head, allow=(0, 1)).stdout.decode().strip()
    # To diff-tree, a second id on a line stands for the first one's parent.
    lines = "".join(f"{line}\n" for line in (*commits, f"{head} {base}".strip()))
    # One line tells two places apart. Had that line changed, a cherry-pick would conflict.
    options = ("--stdin", "--patch", "--unified=1", "--full-index", "--no-renames")
    patches = git.run("diff-tree", *options, stdin=lines.encode()).stdout
    return sorted(set(git.text("patch-id", "--stable", stdin=patches).split()[::2]))
