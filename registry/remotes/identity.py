"""Who the service commits as, and its signature.

Any worker must be able to make again the very commit that has passed, so a signature may depend on
nothing but the commit. `git commit-tree -S` would put the present time into one of GnuPG's.
"""

import os
import re
import subprocess
import time
from dataclasses import dataclass

from registry.remotes.git import SERVICE, Git, GitError, Person

_SIGNING_SECONDS = 30
_SHA1_LENGTH = 40


class CannotSign(GitError):
    hint = (
        "Give the key, with no passphrase, to the user that runs FactoryOps on every machine, or "
        "name another with `factoryops repo identity`."
    )


@dataclass(frozen=True)
class Identity:
    person: Person = SERVICE
    # The full path of an SSH key, or else the id of a GnuPG key.
    signing_key: str = ""

    def __str__(self) -> str:
        signature = f"signed with {self.signing_key}" if self.signing_key else "not signed"
        return f"{self.person.name} <{self.person.email}>, and {signature}"

    def commit(
        self,
        git: Git,
        tree: str,
        *,
        parents: list[str],
        message: str,
        author: Person | None = None,
        date: str = "",
    ) -> str:
        """For a commit that may reach a target."""
        people = {"author": author or self.person, "committer": self.person}
        return self.sign(
            git, git.commit(tree, parents=parents, message=message, date=date, **people)
        )

    def sign(self, git: Git, commit: str) -> str:
        """The same commit with a signature, if there is a key."""
        if not self.signing_key:
            return commit
        content = git.run("cat-file", "commit", commit).stdout
        headers, _, message = content.partition(b"\n\n")
        (seconds,) = re.findall(rb"^committer .* ([0-9]+) \S+$", headers, re.MULTILINE)
        signature = self._signature(content, seconds.decode()).strip().replace(b"\n", b"\n ")
        name = b"gpgsig" if len(commit) == _SHA1_LENGTH else b"gpgsig-sha256"
        signed = b"%b\n%b %b\n\n%b" % (headers, name, signature, message)
        return git.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=signed)

    def try_signing(self) -> None:
        now = str(int(time.time()))
        if self.signing_key and self._signature(b"trial", now) != self._signature(b"trial", now):
            raise CannotSign(
                f"The key {self.signing_key} signs the same commit differently each time, as ECDSA "
                "and hardware keys do. Use an Ed25519 or RSA key."
            )

    def _signature(self, content: bytes, seconds: str) -> bytes:
        key = self.signing_key
        argv = ["gpg", "--batch", "--no-tty", "--pinentry-mode=error", "--armor", "--detach-sign"]
        # A candidate may be older than the key.
        argv += [f"--local-user={key}", f"--faked-system-time={seconds}!", "--ignore-time-conflict"]
        if key.startswith("/"):
            argv = ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", key]
        try:
            done = subprocess.run(
                argv,
                input=content,
                capture_output=True,
                timeout=_SIGNING_SECONDS,
                env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                # With no terminal, nothing can ask for a passphrase.
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CannotSign(f"A commit could not be signed with {key}: {error}") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise CannotSign(f"A commit could not be signed with {key}: {said}")
        return done.stdout
