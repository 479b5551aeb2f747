"""The folder of a scratch server, and the programs that make an empty server's files."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import IO, Any

from queues.engine.proof.replay.protocol import Programs

INNODB_SETTINGS = (
    *("--innodb-buffer-pool-size=16M", "--innodb-doublewrite=0", "--innodb-use-native-aio=0"),
    *("--innodb-flush-log-at-trx-commit=0", "--character-set-server=utf8mb4"),
)
MARIADB_SETTINGS = (*INNODB_SETTINGS, "--innodb-log-file-size=4M", "--debug-no-sync")
MYSQL_SETTINGS = (
    *INNODB_SETTINGS,
    *("--innodb-redo-log-capacity=8M", "--skip-log-bin", "--performance-schema=0"),
)


class Outage(Exception):
    """The engine itself could not be started."""


class Home:
    """A new folder for one server. Its files go into `data`, and its output into `log`."""

    def __init__(self, programs: Programs, folder: Path) -> None:
        self.programs, self.folder, self.bin = programs, folder, Path(programs.folder)
        folder.mkdir(mode=0o700)
        env = {"LC_ALL": "C", "PATH": f"{self.bin}:{os.defpath}", "TMPDIR": str(folder)}
        self._options: dict[str, Any] = {"cwd": folder, "env": env, "stderr": subprocess.STDOUT}
        # Servers refuse to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])

    def start(self, argv: list[str], stdin: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
        try:
            with (self.folder / "log").open("a") as log:
                given = stdin or subprocess.DEVNULL
                return subprocess.Popen(argv, stdin=given, stdout=log, **self._options)
        except OSError as error:
            raise Outage(str(error)) from None

    def fill(self) -> None:
        if self.programs.template:
            with Path(self.programs.template).open("rb") as archive:
                status = self.start(["tar", "-xf", "-"], archive).wait()
        else:
            status = self.start(initializer(self.programs, self.folder)).wait()
        if status:
            raise self.outage()

    def outage(self) -> Outage:
        """Told by the end of the server's log."""
        return Outage((self.folder / "log").read_text(errors="replace")[-1000:])


def initializer(programs: Programs, folder: Path) -> list[str]:
    if programs.product == "postgresql":
        return [
            *(f"{programs.folder}/initdb", "--username=postgres", "--auth=trust", "--no-sync"),
            *("--auth-host=scram-sha-256", "--encoding=UTF8", "--no-locale"),
            *("--wal-segsize=1", "data"),
        ]
    common = ["--no-defaults", f"--datadir={folder}/data"]
    if programs.product == "mysql":
        return [f"{programs.folder}/mysqld", *common, *MYSQL_SETTINGS, "--initialize-insecure"]
    return [
        *(f"{programs.folder}/mariadb-install-db", *common, *MARIADB_SETTINGS),
        *(f"--basedir={Path(programs.folder).parent}", "--skip-test-db"),
        *("--auth-root-authentication-method=normal", "--skip-name-resolve"),
    ]
