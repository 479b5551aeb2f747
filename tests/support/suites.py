"""A `verify` command that keeps a record of its runs, and a remote that keeps one of its tips."""


class RecordedSuite:
    def __init__(self, project, folder, monkeypatch, command):
        # The record must outlive each run, which the sandbox would prevent.
        monkeypatch.setenv("FACTORYOPS_SANDBOX", "off")
        self.project, self._broken = project, folder / "broken"
        self._runs, self._tips = folder / "runs", folder / "tips"
        self.command = self.recorded(command)

    def recorded(self, command, name="all"):
        return (
            f"if ({command}) && test ! -e {self._broken}; then result=pass; else result=fail; fi; "
            f"echo $(git rev-parse 'HEAD^{{tree}}') $result {name} >> {self._runs}; "
            "test $result = pass"
        )

    def configure(self, scopes=None, **queue):
        verify = {} if scopes else {"verify": [self.command]}
        self.project.configure(queue=verify | queue, **({"scopes": scopes} if scopes else {}))
        hook = self.project.remote / "hooks" / "post-receive"
        hook.write_text(f"#!/bin/sh\ngrep ' refs/heads/main$' | cut -d' ' -f2 >> {self._tips}\n")
        hook.chmod(0o755)

    def break_machine(self):
        self._broken.touch()

    @property
    def runs(self):
        return [line.split() for line in self._runs.read_text().splitlines()]

    @property
    def trees(self):
        return [tree for tree, _result, _name in self.runs]

    @property
    def results(self):
        return [result for _tree, result, _name in self.runs]

    @property
    def tips(self):
        return self._tips.read_text().split()

    def assert_target_only_moved_to_what_passed(self):
        names = [f"{tip}^{{tree}}" for tip in self.tips]
        trees = self.project.git("rev-parse", *names, cwd=self.project.remote).split()
        assert trees
        assert set(trees) <= {tree for tree, result, _name in self.runs if result == "pass"}
