"""Follow a command through the scripts that it starts and the modules that they import. Nothing is run."""

import ast
import posixpath
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mlperf_harness.formats.limits import MIB
from mlperf_harness.registry.inference.command import notebook_cells
from mlperf_harness.registry.inference.known import known
from mlperf_harness.registry.inference.makefile import needed_part

_SCRIPT = re.compile(r"[\w./+-]+\.(?:py|sh|bash|mk|smk|ipynb|[rR]|[rRq]md)\b")
_PIPELINES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "dvc": ("dvc.yaml",),
    "snakemake": ("Snakefile",),
}
_PROGRAM = re.compile(r"(?m)(?:^|[;&|(]|\bcmd:|\b(?:then|do|exec)\b)[ \t@-]*(?:\w+=\S* +)*([\w+-]+)(?=\s|$)")
_R_PACKAGE = re.compile(
    r"""\b(?:library|require)\(\s*["']?([A-Za-z][\w.]*)["']?\s*[,)]|\b([A-Za-z][\w.]*):::?\w"""
)
_IMPORT = re.compile(r"(?m)^(?:from +([\w.]+) +import|import +([\w.]+))")
_UPWARDS = re.compile(r"""(?:^|["'=\s])((?:\.\./)+[\w.-][\w./-]*)""")
_CLOCK = re.compile(
    r"\b(time\(\)|perf_counter|monotonic|process_time|timeit|default_timer|now\(|(Sys|proc|system)\.time"
    r"|time_ns|utcnow|today\(|time\.(clock|strftime|ctime)|elapsed_time|SECONDS|date \+|Timer\(|tic\()"
)


@dataclass
class Needs:
    """What the files that a command reaches ask for. Each value is the first file that asked."""

    modules: dict[str, str] = field(default_factory=dict)
    """Dotted names that are neither the author's own nor part of Python."""
    r_packages: dict[str, str] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)
    import_folders: dict[str, str] = field(default_factory=dict)
    """The folders that hold the author's own modules, and that Python would not search, with such a module."""
    own_modules: set[str] = field(default_factory=set)
    upward_paths: set[str] = field(default_factory=set)
    """Paths that start with `../`, as they are spelled."""
    texts: dict[str, str] = field(default_factory=dict)
    """The source of each file that was reached, in that order."""

    @property
    def reads_clock(self) -> bool:
        return any(map(_CLOCK.search, self.texts.values()))


def module_folders(module: str, files: Mapping[str, Path]) -> list[str]:
    """The folders of the code from which a top-level module could be imported, the highest first."""
    pattern = re.compile(rf"(?:(.*?)/)??{re.escape(module)}(?:\.pyx?|/.*\.pyx?)")
    found = {match[1] or "." for match in map(pattern.fullmatch, files) if match}
    return sorted(found, key=lambda folder: (folder != ".", folder.count("/"), folder))


def scan(command: Sequence[str], workdir: str, files: Mapping[str, Path]) -> Needs:
    """`files` are the sealed ones, by name."""
    scanner = _Scanner(files, workdir)
    if command[0] == "make":
        scanner.goals = [word for word in command[1:] if not re.fullmatch(r"-.*|.*=.*|\d+", word)]
    line = (
        command[2] if command[:2] in (("bash", "-c"), ("sh", "-c")) and command[2:] else shlex.join(command)
    )
    scanner.read_shell(line, "the command")
    for word in command:  # a name with a space, or with no suffix
        if (name := posixpath.normpath(posixpath.join(workdir, word))) in files and (
            word == command[0] or _SCRIPT.search(word)
        ):
            scanner.pending.append((name, posixpath.dirname(name) or "."))
    if command[1:2] == ("-c",) and command[0].startswith("python") and command[2:]:
        scanner.read_python(command[2], "the command", workdir)
    while scanner.pending:
        scanner.read(*scanner.pending.pop(0))
    return scanner.needs


@dataclass
class _Scanner:
    files: Mapping[str, Path]
    workdir: str
    needs: Needs = field(default_factory=Needs)
    pending: list[tuple[str, str]] = field(default_factory=list)
    """Files to read, each with the folder of the script that led to it, which Python searches first."""
    goals: list[str] | None = None
    """Those of the command, if it is `make`."""
    homes: dict[str, list[str]] = field(default_factory=dict)

    def read(self, name: str, home: str) -> None:
        if name in self.needs.texts:
            return
        suffix = posixpath.splitext(name)[1].lower()
        if suffix == ".ipynb":
            language, parts = notebook_cells(self.files[name])
            suffix = ".r" if language == "r" else ".py"
            if language == "r":
                self.needs.r_packages.setdefault("IRkernel", name)
        else:
            with self.files[name].open(errors="replace", encoding="utf-8-sig") as file:
                parts = [file.read(4 * MIB)]
        text = self.needs.texts[name] = "\n".join(parts)
        if suffix == ".py" or re.match(r"#!.*python", text):
            for part in parts:
                self.read_python(
                    _without_magics(part) if name.lower().endswith(".ipynb") else part, name, home
                )
        elif suffix in (".r", ".rmd", ".qmd"):
            self._read_r(text, name)
            for chunk in re.findall(r"(?ms)^```+ *\{python.*?$(.*?)^```", text):
                self.read_python(chunk, name, home)
        elif posixpath.basename(name) in _PIPELINES["make"] and self.goals is not None:
            self.read_shell(needed_part(text, self.goals), name)
        else:
            self.read_shell(text, name)

    def read_shell(self, text: str, name: str) -> None:
        """Also for a Makefile, and whatever else holds command lines."""
        text = re.sub(r"(?m)(^|\s)#.*", "", text).replace("\\\n", " ")
        self.needs.texts.setdefault(name, text)
        for program in _PROGRAM.findall(text):
            self.needs.programs.setdefault(program, name)
            inner = re.search(rf"\b{re.escape(program)}\b.* -C *(\S+)", text)
            for file in _PIPELINES.get(program, ()):
                self._follow(posixpath.join(inner[1], file) if inner else file, name)
        for word in _SCRIPT.findall(text):
            self._follow(word, name)
        for module in re.findall(r"(?i)python[\d.)}]* (?:-\w+ )*-m ([\w.]+)", text):
            self._import(f"{module}.__main__", name, self.workdir)
        if "Rscript" in text:
            self._read_r(text, name)
        self._note_upward_paths(text, name)

    def _note_upward_paths(self, text: str, name: str) -> None:
        """A path that leads into the code from the file's own folder is most likely meant to start there."""
        for path in _UPWARDS.findall(text):
            top = posixpath.normpath(posixpath.join(posixpath.dirname(name), path)).partition("/")[0]
            if not any(f"{other}/".startswith(f"{top}/") for other in self.files):
                self.needs.upward_paths.add(path)

    def _follow(self, word: str, origin: str) -> None:
        """A script that changes folder, or builds a path from variables, still spells the end of that path."""
        places = (
            posixpath.normpath(posixpath.join(start, word))
            for start in (self.workdir, posixpath.dirname(origin))
        )
        found = [place for place in places if place in self.files][:1]
        if not found and _SCRIPT.fullmatch(word):
            found = [name for name in self.files if f"/{name}".endswith(f"/{word.lstrip('./')}")][:3]
        self.pending += [(name, posixpath.dirname(name) or ".") for name in found]

    def _read_r(self, text: str, name: str) -> None:
        code = re.sub(r"(?m)^\s*#.*", "", text)
        loaded = re.findall(r"[A-Za-z][\w.]*", " ".join(re.findall(r"\bp_load\(([^)]*)\)", code)))
        for package in (*map("".join, _R_PACKAGE.findall(code)), *loaded):
            self.needs.r_packages.setdefault(package, name)
        for word in re.findall(r"""\b(?:source|render)\([^)]*?["']([^"']+\.[Rr](?:md)?)["']""", code):
            self._follow(word, name)
        self._note_upward_paths(code, name)

    def read_python(self, text: str, name: str, home: str) -> None:
        self._note_upward_paths(re.sub(r"(?m)(^|\s)#.*", "", text), name)
        try:
            with warnings.catch_warnings(action="ignore"):
                imports = list(_imports(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):  # it may be written for a newer Python
            imports = [("".join(match), 0, True) for match in _IMPORT.findall(text) if match[0][:1] != "."]
        for module, level, is_certain in imports:
            if level:
                folder = posixpath.normpath(posixpath.join(name, *[".."] * level))
                self._queue(folder, module, home)
            else:
                self._import(module, name, home, is_certain=is_certain)

    def _import(self, module: str, origin: str, home: str, *, is_certain: bool = True) -> None:
        top = module.partition(".")[0]
        if top not in self.homes:
            self.homes[top] = module_folders(top, self.files)
        folders = self.homes[top]
        if top in sys.stdlib_module_names and not self._is_module(home, top):
            return
        if known().for_module(top):  # a folder called datasets/ does not hide the library
            near = (home, self.workdir, ".", "src")
            folders = [folder for folder in folders if folder in near and self._is_module(folder, top)]
        folder = next((f for f in (home, self.workdir, ".", "src", *folders) if f in folders), None)
        if folder is None:
            if is_certain:
                self.needs.modules.setdefault(module, origin)
            return
        self.needs.own_modules.add(top)
        if (
            folder != home
            and folder in (".", "src")
            and not any("sys.path" in t for t in self.needs.texts.values())
        ):
            self.needs.import_folders.setdefault(folder, top)
        if is_certain:
            self._queue(folder, module, home)

    def _is_module(self, folder: str, top: str) -> bool:
        stem = posixpath.normpath(posixpath.join(folder, top))
        return f"{stem}.py" in self.files or f"{stem}/__init__.py" in self.files

    def _queue(self, folder: str, module: str, home: str) -> None:
        parts = module.split(".")
        for depth in range(1, len(parts) + 1):
            stem = posixpath.normpath(posixpath.join(folder, *parts[:depth]))
            self.pending += [
                (name, home) for name in (f"{stem}.py", f"{stem}/__init__.py") if name in self.files
            ]


def _imports(node: ast.AST, is_certain: bool = True) -> Iterator[tuple[str, int, bool]]:
    """Each imported name, with its level, and whether no `try` or `if` stands over it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, 0, is_certain) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield ".".join(filter(None, [node.module, alias.name])), node.level, is_certain
    is_branch = isinstance(node, ast.Try) or (
        isinstance(node, ast.If) and "__name__" not in ast.dump(node.test)
    )
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports(child, is_certain and not is_branch)


def _without_magics(cell: str) -> str:
    """A notebook's cell as Python. To load an extension is to import it, unless it is one of IPython's own."""
    cell = re.sub(r"(?m)^(\s*)%(?:re)?load_ext +(?!autoreload|storemagic)([\w.]+).*", r"\1import \2", cell)
    return re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", cell)
