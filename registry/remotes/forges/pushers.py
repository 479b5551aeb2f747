"""Find out whom git logs in as, where it has a credential or an SSH key of its own."""

import os
import subprocess
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from registry.remotes.forges.addresses import parts_of, serves
from registry.remotes.forges.kinds import FORGES, client
from registry.remotes.forges.types import Access, ForgeError, Pusher
from registry.remotes.git import Git
from registry.remotes.mirror import LISTING_LIMIT_SECONDS, Mirror
from registry.remotes.waiting import waiting_for_remote


def pusher_of(mirror: Mirror, access: Access, own_login: str) -> Pusher | None:
    """None if it is the account that the forge's token is for."""
    remote, pusher = mirror.remote, Pusher()
    if remote.borrow:
        return None
    if remote.credential and serves(access, remote.url):
        user, _, password = remote.credential.partition(":")
        with suppress(ForgeError):
            pusher = Pusher(client(replace(access, app_id=""), unquote(password or user)).login())
    elif parts_of(remote.url).scheme == "ssh":
        pusher = FORGES[access.kind].read_greeting(_greeting(mirror))
    return None if pusher.login.casefold() == own_login.casefold() else pusher


def _greeting(mirror: Mirror) -> str:
    """What the host says to a login with no command, made with the ssh that git would run."""
    configured = Git(mirror.git.directory).text("config", "--default=", "core.sshCommand")
    ssh = os.environ.get("GIT_SSH_COMMAND") or configured or '"${GIT_SSH:-ssh}"'
    parts = parts_of(mirror.remote.url)
    host = f"{parts.username}@{parts.hostname}" if parts.username else str(parts.hostname)
    arguments = ["-T", *["-p", str(parts.port)] * bool(parts.port), "--", host]
    with suppress(subprocess.TimeoutExpired), waiting_for_remote():
        return subprocess.run(
            ["sh", "-c", f'{ssh} "$@"', "ssh", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | mirror.remote.environment(),
            timeout=LISTING_LIMIT_SECONDS,
            start_new_session=True,
        ).stdout.decode(errors="replace")
    return ""
