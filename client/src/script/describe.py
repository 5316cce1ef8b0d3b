"""Finds what a script needs: its text, its local modules and, for a cluster, its interpreter and packages.

The client runs this with the job's Python. The request is JSON on standard input, and names the file for the answer.
"""

import sys

# Neither may the user's working directory hide a standard module, nor does this file run on an older Python.
sys.path[:] = [entry for entry in sys.path if entry]
if sys.hexversion < 0x030B0000:
    sys.exit("NEWT needs Python 3.11 or later, and this is " + sys.version.split()[0])

import ast
import importlib.util
import json
import site
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

# What no job needs of a standard library, and of a conda environment.
UNUSED_STDLIB = ("test", "idlelib", "turtledemo", "ensurepip", "site-packages", "sitecustomize.py")
UNUSED_CONDA = ("conda-meta", "pkgs", "envs", "include", "man", "share/man", "share/doc", "compiler_compat", "bin/newt")
# These may hold the user's credentials.
PRIVATE_CONDA = (".condarc", "condarc", "condarc.d", "pip.conf", "etc/conda", "var")
# conda's OpenSSL knows its certificates by their path on the client's machine.
SITECUSTOMIZE = """import os, site
root = os.path.normpath(os.path.join(os.path.dirname(__file__), {!r}))
for name in {!r}:
    site.addsitedir(os.path.join(root, name))
if os.path.isfile(os.path.join(root, "home/ssl/cacert.pem")):
    os.environ.setdefault("SSL_CERT_FILE", os.path.join(root, "home/ssl/cacert.pem"))
"""


def find_package(executable: Path) -> Path:
    """The package that was installed with the executable, or else this Python's."""
    own = sorted(executable.parent.parent.glob("lib*/python3*/*-packages/newt"))
    spec = importlib.util.find_spec("newt")
    for directory in [*own, *map(Path, spec.submodule_search_locations or [] if spec else [])]:
        if (directory / "_rank_main.py").is_file():
            return directory
    sys.exit("it lacks the package newt-yarn; install that with pip, or give --python")


def site_directories() -> list[Path]:
    """The directories of installed packages. One on `PYTHONPATH` is known by their metadata."""
    listed = [*site.getsitepackages(), site.getusersitepackages()]
    return [Path(entry) for entry in dict.fromkeys(sys.path) if entry in listed or any(Path(entry).glob("*.dist-info"))]


def imported_names(tree: ast.AST) -> Iterator[tuple[str, bool]]:
    """The top-level modules that code may import, each with whether it surely does. A string may name one too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], True) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], True
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            name, *inner = node.value.split(".")
            # A file's name, such as "secrets.json", must not bring along secrets.py.
            if name.isidentifier() and len(name) < 100 and (not inner or Path(sys.path[0], name, "__init__.py").is_file()):
                yield name, False


def python_files(path: Path) -> Iterable[Path]:
    return sorted(path.rglob("*.py")) if path.is_dir() else [path] if path.suffix == ".py" else []


def local_modules(script: Path, tree: ast.AST) -> list[Path]:
    """The modules and packages that the script imports, directly or not, from outside the environment."""
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")] + site_directories()
    installed += [Path(entry) for entry in sys.path if entry.endswith("lib-dynload")]
    sys.path.insert(0, str(script.resolve().parent))
    seen, trees = {("newt", True), ("mpi4py", True), ("__main__", True)}, [tree]
    found: list[Path] = []
    while trees:
        for name, is_sure in imported_names(trees.pop()):
            if seen & {(name, is_sure), (name, True)}:
                continue
            seen.add((name, is_sure))
            spec = importlib.util.find_spec(name)
            # A directory without `__init__.py` that only a string names is most likely data or output.
            if not spec or not (spec.has_location or is_sure):
                continue
            places = list(spec.submodule_search_locations or [spec.origin if spec.has_location and spec.origin else ""])
            for path in (
                Path(place) for place in places[:1] if place and (spec.has_location or any(Path(place).glob("**/*.py")))
            ):
                if path.exists() and path not in [script.resolve(), *found] and not any(map(path.is_relative_to, installed)):
                    found.append(path)
                    trees.extend(filter(None, map(parse_if_possible, python_files(path))))
    return found


def parse_if_possible(file: Path) -> ast.AST | None:
    try:
        return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def environment(package: Path) -> dict[str, Any]:
    """What the archive of the environment holds. The interpreter finds its library relative to its own place."""
    base, stdlib = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    roots: dict[str, Path] = {}
    skipped = [stdlib / name for name in UNUSED_STDLIB] + list(stdlib.glob("config-*"))
    sites = site_directories()
    # A conda package finds its libraries by a relative path, so the directory of packages keeps its place.
    skipped = [path for path in skipped if path not in sites]

    def name_of(path: Path, spare: str) -> str:
        for name, root in roots.items():
            is_skipped = any(path.is_relative_to(it) and root in it.parents for it in skipped)
            if path.is_relative_to(root) and not is_skipped:
                return str(name / path.relative_to(root))
        roots[spare] = path
        return spare

    if (base / "conda-meta").is_dir():
        roots["home"] = base
        skipped += [base / name for name in UNUSED_CONDA + PRIVATE_CONDA]
    elif base != Path("/usr"):
        # Some builds of the interpreter name their library by its path relative to them.
        roots |= {f"home/lib/{file.name}": file for file in base.glob("lib/libpython3.*.so.*")}
    if sys.prefix != sys.base_prefix:
        # Some packages, such as MKL, keep files beside `site-packages`.
        roots |= {f"venv/{name}": Path(sys.prefix, name) for name in ("lib", "share") if Path(sys.prefix, name).is_dir()}
    stdlib_name = name_of(stdlib, str("home" / stdlib.relative_to(base)))
    for entry in filter(lambda it: it.name == "lib-dynload", map(Path, sys.path)):
        name_of(entry, f"{stdlib_name}/lib-dynload")
    python = name_of(Path(sys.executable).resolve(), "home/bin/python3")
    site_names = [name_of(directory, f"site/{number}") for number, directory in enumerate(sites)]
    customize = SITECUSTOMIZE.format("../" * len(Path(stdlib_name).parts), site_names)
    return {
        "package": name_of(package, "package/newt"),
        "python": python,
        "roots": roots,
        "skipped": skipped,
        "texts": {f"{stdlib_name}/sitecustomize.py": customize},
    }


def describe(request: dict[str, Any]) -> dict[str, Any]:
    script, package = Path(request["path"]), find_package(Path(request["executable"]))
    if not importlib.util.find_spec("numpy"):
        sys.exit("it lacks NumPy; install that with pip")
    try:
        is_stored = request["source"] is not None
        source = request["source"] if is_stored else importlib.util.decode_source(script.read_bytes())
        tree = ast.parse(source, script)
    except (SyntaxError, ValueError) as error:
        sys.exit("".join(traceback.format_exception_only(error)))
    packed = environment(package) if request["packs"] else None
    modules = local_modules(script, tree)
    stats = {str(file): file.stat() for module in modules for file in python_files(module)}
    return {
        "source": source,
        "package": package,
        "files": [(path, path.name) for path in [*([] if is_stored else [script]), *modules]],
        "stamps": {file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()},
        "environment": packed,
    }


if __name__ == "__main__":
    asked = json.load(sys.stdin.buffer)
    Path(asked["answer"]).write_text(json.dumps(describe(asked), default=str))
