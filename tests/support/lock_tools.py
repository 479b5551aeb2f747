"""How an author uses each tool that keeps a lock file, against a registry on this machine."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass

import pytest

from tests.support.managers import MANAGERS, fetched
from tests.support.projects import Project
from tests.support.registries import GO_PREFIX, go_source


@dataclass(frozen=True)
class Tool:
    lock: str
    relock: str
    # Of the package `old`.
    upgrade: str
    # Fails, or changes the lock file, unless that fits the manifest.
    check: str


_NPM, _PNPM = "npm install --package-lock-only", "pnpm install --lockfile-only --no-frozen-lockfile"
_COMPOSER = "composer update --no-install --no-audit"
TOOLS = {
    "npm": Tool("package-lock.json", _NPM, "npm update --package-lock-only old", "npm ci"),
    "pnpm": Tool("pnpm-lock.yaml", _PNPM, "pnpm update --no-save old", "pnpm install"),
    "yarn": Tool("yarn.lock", "yarn install", "yarn upgrade old", "yarn install --force"),
    "yarn-4": Tool("yarn.lock", "yarn install", "yarn up -R old", "yarn install --immutable"),
    "bun": Tool(
        "bun.lock",
        "bun install",
        "bun update old && git checkout package.json && bun install",
        "bun install --frozen-lockfile && bun install --lockfile-only",
    ),
    "uv": Tool("uv.lock", "uv lock", "uv lock --upgrade-package old", "uv lock --check"),
    "poetry": Tool("poetry.lock", "poetry lock", "poetry update --lock old", "poetry check --lock"),
    "cargo": Tool("Cargo.lock", "cargo update -w", "cargo update old", "cargo update -w --locked"),
    "go": Tool("go.sum", "go mod tidy", f"go get {GO_PREFIX}old@v1.1.0", "go vet && go mod tidy"),
    "bundle": Tool("Gemfile.lock", "bundle lock", "bundle lock --update old", "bundle lock"),
    "composer": Tool(
        "composer.lock",
        f"if [ -e composer.lock ]; then {_COMPOSER} no/package; else {_COMPOSER}; fi",
        f"{_COMPOSER} shop/old",
        "composer validate --no-check-publish && composer install --dry-run",
    ),
}
TOOLS["pnpm-12"] = TOOLS["pnpm"]


def registry_variables(url):
    names = "npm_config_registry pnpm_config_registry YARN_NPM_REGISTRY_SERVER BUN_CONFIG_REGISTRY"
    npm = dict.fromkeys(names.split(), f"{url}/npm/")
    return npm | {"UV_DEFAULT_INDEX": f"{url}/simple", "GOPROXY": f"{url}/go"}


def provide(name, shared_folder, monkeypatch):
    """For the author and the worker alike. A tool that cannot be fetched must be installed."""
    if name in ("uv", "poetry"):
        command = f"python3 -m venv . && bin/pip install --quiet {name}"
        folder = fetched(shared_folder, f"venv-{name}", command)
        (programs := folder / "only").mkdir(exist_ok=True)
        shutil.copy(folder / "bin" / name, programs)
    elif package := MANAGERS.get(name, [""])[0]:
        folder = fetched(shared_folder, name, f"npm install --silent --prefix . {package}")
        programs = folder / "node_modules/.bin"
    elif shutil.which(name):
        return
    else:
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("FACTORYOPS_SANDBOX_PATHS", f"{programs}:{folder}")


class LockedProject(Project):
    def __init__(self, folder, name, url):
        super().__init__(folder)
        self.tool, self._name, self._url = TOOLS[name], name, url
        self._env = os.environ | registry_variables(url) | {"GOSUMDB": "off"}
        self._env |= {"GOFLAGS": "-modcacherw", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
        self._env.setdefault("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
        self.write(".gitignore", "node_modules\n.yarn\n.pnp.*\nvendor\n.venv\n")
        self.write(".factoryops.toml", '[queue]\nenv = { GOSUMDB = "off" }\n')

    def run(self, command):
        # With no cache, which would hide what has been published since.
        with tempfile.TemporaryDirectory() as home:
            env = self._env | {"HOME": home}
            done = subprocess.run(
                command, shell=True, cwd=self.path, env=env, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stdout + done.stderr

    def require(self, *names):
        for path, text in self._manifests(names).items():
            self.write(path, text)
        self.run(self.tool.relock)

    def _manifests(self, names):
        url, name = self._url, self._name

        def lines(template):
            return "".join(template.format(each) + "\n" for each in names)

        if name in MANAGERS:
            # With no name, npm writes that of the folder into its lock file.
            manifest = {"private": True} | ({} if name == "npm" else {"name": "shop"})
            # pnpm 12 would look itself up in the registry.
            if name != "pnpm-12" and (package := MANAGERS[name][0]):
                manifest["packageManager"] = f"{name.split('-')[0]}@{package.rpartition('@')[2]}"
            manifest["dependencies"] = dict.fromkeys(names, "^1.0.0")
            settings = {".yarnrc.yml": "unsafeHttpWhitelist: [127.0.0.1]\n"}
            return {"package.json": json.dumps(manifest, indent=2) + "\n"} | (
                settings if name == "yarn-4" else {}
            )
        if name in ("uv", "poetry"):
            wanted = lines('    "{}>=1",')
            text = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
            text += f"dependencies = [\n{wanted}]\n\n[tool.poetry]\npackage-mode = false\n"
            text += f'source = [{{ name = "own", url = "{url}/simple" }}]\n'
            return {"pyproject.toml": text}
        if name == "cargo":
            package = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
            source = f'[source.own]\nregistry = "sparse+{url}/cargo/"\n'
            return {
                "Cargo.toml": f"{package}\n[dependencies]\n" + lines('{} = "1"'),
                ".cargo/config.toml": f'[source.crates-io]\nreplace-with = "own"\n{source}',
                "src/lib.rs": "",
            }
        if name == "go":
            for source in self.path.glob("*.go"):
                source.unlink()
            first = {} if (self.path / "go.mod").exists() else {"go.mod": "module shop\ngo 1.18\n"}
            return first | {f"{each}.go": go_source("shop", [each]) for each in names}
        if name == "bundle":
            return {"Gemfile": f'source "{url}/gems"\n\n' + lines('gem "{}"')}
        manifest = {
            "repositories": [{"type": "composer", "url": f"{url}/composer"}, {"packagist": False}],
            "config": {"secure-http": False},
            "require": {f"shop/{each}": "^1" for each in names},
        }
        return {"composer.json": json.dumps(manifest, indent=4) + "\n"}
