"""Releases, Go modules and conda packages, laid out as their real servers have them."""

import hashlib
import io
import json
import tarfile
import zipfile


def script(words):
    return f"#!/bin/sh\necho {words}\n".encode()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tar(files, compression="gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Site:
    def __init__(self):
        self.host = ""
        #: By path: the content, a status to refuse with, or a URL to redirect to.
        self.files = {}
        #: The path and the Authorization header of each request.
        self.asked = []

    def answer(self, path, authorization):
        self.asked.append((path, authorization))
        found = self.files.get(path, 404)
        if isinstance(found, int):
            return found, {}, b""
        if isinstance(found, str):
            return 302, {"Location": found}, b""
        return 200, {}, found

    def add_release(self, path, content, checksums, named=True):
        line = f"{sha256(content)}  {path.rpartition('/')[2]}\n" if named else sha256(content)
        self.files[path] = content
        self.files[checksums] = self.files.get(checksums, b"") + line.encode()

    def add_module(self, module, version, files, go="1.21", more=""):
        files = {"go.mod": f"module {module}\ngo {go}\n{more}", **files}
        stem = f"/go/{module}/@v/{version}"
        self.files[f"{stem}.info"] = json.dumps({"Version": version}).encode()
        self.files[f"{stem}.mod"] = files["go.mod"].encode()
        self.files[f"{stem}.zip"] = zipped({f"{module}@{version}/{name}": files[name] for name in files})

    def add_conda_package(self, name, version, program, content):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
        index |= {"depends": [], "noarch": "generic"}
        path = {"_path": f"bin/{program}", "path_type": "hardlink"}
        path |= {"sha256": sha256(content), "size_in_bytes": len(content)}
        files = {
            "info/index.json": json.dumps(index).encode(),
            "info/paths.json": json.dumps({"paths": [path], "paths_version": 1}).encode(),
            f"bin/{program}": content,
        }
        package, file = tar(files, "bz2"), f"{name}-{version}-0.tar.bz2"
        listed = {file: index | {"sha256": sha256(package), "size": len(package)}}
        self.files[f"/conda/noarch/{file}"] = package
        self.files["/conda/noarch/repodata.json"] = json.dumps({"packages": listed}).encode()
