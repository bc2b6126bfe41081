"""Packs a built program as an archive, a wheel and two npm packages: `package.py PROGRAM TARGET FOLDER [SOURCE]`.

SOURCE is where npm will find each system's package: the address of the release's files, or `registry`. Without it, npm
looks beside the main package's file.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Other projects have the name `rook` on PyPI and npm.
PACKAGE = "rook-agent-tests"
SUMMARY = "Tests AI agents: scenarios in, evidence and verdicts out"
# For each processor and system: the wheel's platform tags, then npm's `os` and `cpu`.
PLATFORMS = {
    ("x86_64", "linux"): (["manylinux_2_17_x86_64", "musllinux_1_1_x86_64"], "linux", "x64"),
    ("aarch64", "linux"): (["manylinux_2_17_aarch64", "musllinux_1_1_aarch64"], "linux", "arm64"),
    ("x86_64", "darwin"): (["macosx_10_12_x86_64"], "darwin", "x64"),
    ("aarch64", "darwin"): (["macosx_11_0_arm64"], "darwin", "arm64"),
}

# Every file has this time, so that each system's build makes the same main npm package.
MODIFIED = 1_600_000_000

Files = dict[str, bytes]


def mode_of(name: str) -> int:
    return 0o755 if name.split("/")[-1] in ("rook", "rook.cjs") else 0o644


def python_version(version: str) -> str:
    """`0.2.0-rc.1` as PEP 440 writes it, since a hyphen would end the version in a wheel's name."""
    parts = re.fullmatch(r"(\d+\.\d+\.\d+)(?:-(alpha|beta|rc|dev)\.?(\d*))?(?:\+([0-9A-Za-z.-]+))?", version)
    if parts is None:
        sys.exit(f"pip has no form of the version {version}; call a pre-release alpha.N, beta.N, rc.N or dev.N")
    release, kind, number, local = parts.groups()
    marks = {"alpha": "a", "beta": "b", "rc": "rc", "dev": ".dev"}
    prerelease = f"{marks[kind]}{int(number or 0)}" if kind else ""
    return release + prerelease + (f"+{local.lower().replace('-', '.')}" if local else "")


def write_tar(path: Path, folder: str, files: Files, level: int = 9) -> Path:
    with gzip.GzipFile(path, "wb", level, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(content)
            entry.mode = mode_of(name)
            entry.mtime = MODIFIED
            archive.addfile(entry, io.BytesIO(content))
    return path


class Release:
    def __init__(self, program: Path, target: str, folder: Path) -> None:
        self.program = program
        self.target = target
        self.folder = folder
        self.version = self.output("--version").split()[1].decode()
        self.tags, self.system, self.cpu = PLATFORMS[target.split("-")[0], target.split("-")[2]]

    def output(self, *arguments: str) -> bytes:
        return subprocess.run([self.program, *arguments], check=True, capture_output=True).stdout

    def archive(self) -> Path:
        texts = [ROOT / "README.md", *(ROOT / name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "SKILL.md", "LICENSE"))]
        for folder in ("docs", "examples"):
            below = sorted(path for path in (ROOT / folder).rglob("*") if path.is_file())
            texts += [path for path in below if not {".testmuai", "__pycache__"} & set(path.relative_to(ROOT).parts)]
        files = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in texts}
        files["rook"] = self.program.read_bytes()
        files["rook.1"] = self.output("man")
        for shell in ("bash", "zsh", "fish"):
            files[f"completions/rook.{shell}"] = self.output("completions", shell)
        for kind in ("scenario", "suite", "profile"):
            files[f"schemas/{kind}.json"] = self.output("schema", kind)
        name = f"rook-{self.version}-{self.target}"
        return write_tar(self.folder / f"{name}.tar.gz", name, files)

    def wheel(self) -> Path:
        """The program is one of the wheel's scripts, so no Python stands between a user and it."""
        version = python_version(self.version)
        name = f"{PACKAGE.replace('-', '_')}-{version}"
        about = f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {version}\nSummary: {SUMMARY}\nLicense: MIT\n"
        about += "Requires-Python: >=3.9\nClassifier: Framework :: Pytest\n"
        tags = "".join(f"Tag: py3-none-{tag}\n" for tag in self.tags)
        files = {
            f"{name}.data/scripts/rook": self.program.read_bytes(),
            "pytest_rook.py": (ROOT / "packages/pytest_rook.py").read_bytes(),
            f"{name}.dist-info/entry_points.txt": b"[pytest11]\nrook = pytest_rook\n",
            f"{name}.dist-info/LICENSE": (ROOT / "LICENSE").read_bytes(),
            f"{name}.dist-info/METADATA": about.encode(),
            f"{name}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: rook\nRoot-Is-Purelib: false\n{tags}".encode(),
        }
        record = ""
        for member, content in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record += f"{member},sha256={digest},{len(content)}\n"
        files[f"{name}.dist-info/RECORD"] = f"{record}{name}.dist-info/RECORD,,\n".encode()
        path = self.folder / f"{name}-py3-none-{'.'.join(self.tags)}.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in files.items():
                entry = zipfile.ZipInfo(member)
                entry.external_attr = (0o100000 | mode_of(member)) << 16
                wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return path

    def npm_package(self, name: str, keys: dict[str, object], files: Files, level: int = 9) -> Path:
        manifest = {"name": name, "version": self.version, "description": SUMMARY, "license": "MIT", **keys}
        about = {"package.json": json.dumps(manifest, indent=2).encode(), "LICENSE": (ROOT / "LICENSE").read_bytes()}
        return write_tar(self.folder / f"{name}-{self.version}.tgz", "package", {**about, **files}, level)

    def npm_program(self) -> Path:
        keys: dict[str, object] = {"os": [self.system], "cpu": [self.cpu]}
        return self.npm_package(f"{PACKAGE}-{self.system}-{self.cpu}", keys, {"bin/rook": self.program.read_bytes()})

    def npm_launcher(self, source: str) -> Path:
        """It installs on any system. It is not compressed, since two builds of zlib can give different bytes."""
        start = f"{source.rstrip('/')}/" if source else "file:"
        names = [f"{PACKAGE}-{system}-{cpu}" for _, system, cpu in PLATFORMS.values()]
        places = {name: self.version if source == "registry" else f"{start}{name}-{self.version}.tgz" for name in names}
        keys: dict[str, object] = {"bin": {"rook": "rook.cjs"}, "optionalDependencies": places}
        return self.npm_package(PACKAGE, keys, {"rook.cjs": (ROOT / "packages/rook.cjs").read_bytes()}, level=0)


def main(program: str, target: str, folder: str, source: str = "") -> None:
    release = Release(Path(program).resolve(), target, Path(folder))
    release.folder.mkdir(parents=True, exist_ok=True)
    made = [release.archive(), release.wheel(), release.npm_program(), release.npm_launcher(source)]
    sums = release.folder / f"rook-{release.version}-{target}.sha256"
    sums.write_text("".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in made))
    print(*made, sums, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
