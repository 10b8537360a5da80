"""Dependency files in the forms that other tools write, with addresses that lead nowhere."""

import json
import textwrap
import zipfile

HOST = "https://packages.example.org"
A, B = "a" * 64, "b" * 64


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            textwrap.dedent(content).encode() if isinstance(content, str) else content
        )
    return folder


def registry(folder, files, command="python main.py", **workload):
    """A registry of one workload, whose environment is the first of the files."""
    entry = {"environment": next(iter(files)), "command": command, **workload}
    return write(folder, {**files, "workloads.yaml": json.dumps({"workloads": {"paper": entry}})})


def uv_lock(releases, project="dependencies = [{ name = 'six' }]"):
    """`releases` gives each project's version and hash."""
    text = 'version = 1\nrevision = 3\nrequires-python = ">=3.10"\n'
    text += f'[[package]]\nname = "paper"\nversion = "1"\nsource = {{ virtual = "." }}\n{project}\n'
    for name, (version, sha256) in releases.items():
        text += f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "{HOST}/simple" }}\n'
        text += (
            f'wheels = [{{ url = "{HOST}/{name}-{version}-py3-none-any.whl", hash = "sha256:{sha256}" }}]\n'
        )
    return text


def poetry_lock(releases):
    text = ""
    for name, (version, sha256) in releases.items():
        text += (
            f'[[package]]\nname = "{name}"\nversion = "{version}"\noptional = false\npython-versions = "*"\n'
        )
        text += f'files = [{{file = "{name}-{version}-py3-none-any.whl", hash = "sha256:{sha256}"}}]\n'
    return text + '[metadata]\nlock-version = "2.0"\npython-versions = "^3.10"\ncontent-hash = "0"\n'


def pipfile_lock(releases, develop=None):
    def section(found):
        return {
            name: {"hashes": [f"sha256:{sha256}"], "index": "pypi", "version": f"=={version}"}
            for name, (version, sha256) in found.items()
        }

    meta = {"pipfile-spec": 6, "requires": {"python_version": "3.12"}}
    return json.dumps({"_meta": meta, "default": section(releases), "develop": section(develop or {})})


def pylock(releases, markers=None, head=""):
    text = f'lock-version = "1.0"\ncreated-by = "a-tool"\n{head}\n'
    for name, (version, sha256) in releases.items():
        text += f'[[packages]]\nname = "{name}"\nversion = "{version}"\n'
        text += f'marker = "{markers[name]}"\n' if name in (markers or {}) else ""
        wheel = f"{HOST}/{name}-{version}-py3-none-any.whl"
        text += f'wheels = [{{ url = "{wheel}", hashes = {{ sha256 = "{sha256}" }} }}]\n'
    return text


def conda_lock(files, releases, platform="linux-64", categories=None):
    """`files` are conda's, as `SUBDIR/FILE`."""
    packages = []
    for file in files:
        name, version, _ = file.partition("/")[2].rsplit("-", 2)
        packages.append(
            {"name": name, "version": version, "manager": "conda", "url": f"{HOST}/conda-forge/{file}"}
        )
    for name, (version, sha256) in releases.items():
        packages.append({"name": name, "version": version, "manager": "pip", "hash": {"sha256": sha256}})
    text = f"version: 1\nmetadata:\n  platforms:\n  - {platform}\n  sources:\n  - environment.yml\npackage:\n"
    for package in packages:
        category = (categories or {}).get(package["name"], "main")
        text += f"- {json.dumps(package | {'platform': platform, 'category': category})}\n"
    return text


def pixi_lock(files, releases):
    conda = [f"{HOST}/conda-forge/{file}" for file in files]
    wheels = {name: f"{HOST}/{name}-{version}-py3-none-any.whl" for name, (version, _) in releases.items()}
    text = f"version: 6\nenvironments:\n  default:\n    channels:\n    - url: {HOST}/conda-forge/\n"
    text += f"    indexes:\n    - {HOST}/simple\n    packages:\n      linux-64:\n"
    text += "".join(f"      - conda: {url}\n" for url in conda)
    text += "".join(f"      - pypi: {url}\n" for url in wheels.values())
    text += "packages:\n" + "".join(f"- conda: {url}\n  sha256: {A}\n" for url in conda)
    for name, (version, sha256) in releases.items():
        text += f"- pypi: {wheels[name]}\n  name: {name}\n  version: {version}\n  sha256: {sha256}\n"
    return text


def wheel(folder, name, version):
    """A wheel of one empty module."""
    module = name.replace("-", "_")
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file := folder / f"{module}-{version}-py3-none-any.whl", "w") as archive:
        info = f"{module}-{version}.dist-info"
        archive.writestr(f"{module}.py", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    return file
