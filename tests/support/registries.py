"""A package registry on this machine, in the protocols of npm, PyPI, Cargo, Go, RubyGems and
Packagist. A second address of it stands for a worker's mirror."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GO_PREFIX = "example.invalid/"


class Registry:
    def __init__(self):
        # By name and version, the packages that it needs: each in any version 1.
        self.packages = {}

    def publish(self, version, **needs):
        for name, needed in needs.items():
            self.packages.setdefault(name, {})[version] = needed

    @contextmanager
    def served(self):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = registry.files(f"http://{self.headers['Host']}").get(self.path)
                content = body.encode() if isinstance(body, str) else body or b""
                self.send_response(404 if body is None else 200)
                kind = "text/html" if content.startswith(b"<") else "application/json"
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(content)))
                self.send_header("ETag", f'"{hashlib.md5(content).hexdigest()}"')
                self.end_headers()
                self.wfile.write(content * (self.command == "GET"))

            def do_HEAD(self):
                self.do_GET()

            def log_message(self, *_arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}"
            server.shutdown()

    def files(self, url):
        files = {"/cargo/config.json": json.dumps({"dl": f"{url}/crates"})}
        for name, versions in self.packages.items():
            for listing in (_npm, _pypi, _cargo, _go, _gems):
                files |= listing(url, name, versions)
        lines = (
            f"{name} {','.join(versions)} {_md5(files[f'/gems/info/{name}'])}\n"
            for name, versions in self.packages.items()
        )
        files["/gems/versions"] = "---\n" + "".join(lines)
        listed = {f"shop/{name}": _composer(name, each) for name, each in self.packages.items()}
        return files | {"/composer/packages.json": json.dumps({"packages": listed})}


def _npm(url, name, versions):
    files, listed = {}, {}
    for version, needs in versions.items():
        manifest = {"name": name, "version": version, "dependencies": dict.fromkeys(needs, "^1")}
        path = f"/npm/{name}/-/{name}-{version}.tgz"
        files[path] = content = _tar({"package/package.json": json.dumps(manifest)})
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        dist = {"integrity": integrity, "shasum": hashlib.sha1(content).hexdigest()}
        listed[version] = manifest | {"dist": dist | {"tarball": url + path}}
    about = {"name": name, "versions": listed, "dist-tags": {"latest": max(versions)}}
    return files | {f"/npm/{name}": json.dumps(about)}


def _pypi(url, name, versions):
    files = {}
    for version, needs in versions.items():
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata = "\n".join([*lines, *(f"Requires-Dist: {each}>=1,<2" for each in needs), ""])
        wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        parts = {"METADATA": metadata, "WHEEL": wheel, "RECORD": ""}
        files[f"/wheels/{name}-{version}-py3-none-any.whl"] = _zip(
            {f"{name}-{version}.dist-info/{part}": text for part, text in parts.items()}
        )
    links = (
        f'<a href="{url}{path}#sha256={hashlib.sha256(content).hexdigest()}">{path[8:]}</a>'
        for path, content in files.items()
    )
    return files | {f"/simple/{name}/": f"<html><body>{''.join(links)}</body></html>"}


def _cargo(_url, name, versions):
    plain = {"req": "^1", "features": [], "optional": False, "default_features": True}
    lines = (
        json.dumps(
            {"name": name, "vers": version, "cksum": "0" * 64, "features": {}}
            | {"deps": [{"name": each, **plain} for each in needs]}
        )
        for version, needs in versions.items()
    )
    folder = f"3/{name[0]}" if len(name) == 3 else f"{name[:2]}/{name[2:4]}"
    return {f"/cargo/{folder}/{name}": "\n".join(lines)}


def _go(_url, name, versions):
    module = GO_PREFIX + name
    files = {f"/go/{module}/@v/list": "".join(f"v{version}\n" for version in versions)}
    for version, needs in versions.items():
        requires = "".join(f"require {GO_PREFIX}{each} v1.0.0\n" for each in needs)
        manifest, stem = f"module {module}\ngo 1.18\n{requires}", f"/go/{module}/@v/v{version}"
        sources = {"go.mod": manifest, "a.go": go_source(name, needs)}
        files[f"{stem}.info"] = json.dumps({"Version": f"v{version}"})
        files[f"{stem}.mod"] = manifest
        files[f"{stem}.zip"] = _zip({f"{module}@v{version}/{p}": t for p, t in sources.items()})
    return files


def go_source(package, needs):
    return f"package {package}\n" + "".join(f'import _ "{GO_PREFIX}{each}"\n' for each in needs)


def _gems(_url, name, versions):
    lines = (
        f"{version} {','.join(f'{each}:~> 1.0' for each in needs)}|checksum:{'0' * 64}\n"
        for version, needs in versions.items()
    )
    return {f"/gems/info/{name}": "---\n" + "".join(lines)}


def _composer(name, versions):
    return {
        version: {"name": f"shop/{name}", "version": version, "type": "metapackage"}
        | {"require": {f"shop/{each}": "^1" for each in needs}}
        for version, needs in versions.items()
    }


def _md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def _tar(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(content.getvalue(), mtime=0)


def _zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return content.getvalue()
