"""The fingerprint of a policy file: a hash of its code, the user's modules that it imports, and its weights.

Nothing is run, and no path or time counts, so the same policy has the same fingerprint in any process and
folder. Neither do comments, docstrings and layout. Installed libraries are not seen, nor are weights whose
name appears neither in the code nor in one of the file's global variables.
"""

import ast
import glob
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pav_core.records.files import digest
from pav_core.records.plugins import is_library

WEIGHT_SUFFIXES = (
    ".bin",
    ".ckpt",
    ".h5",
    ".msgpack",
    ".npy",
    ".npz",
    ".onnx",
    ".pkl",
    ".pt",
    ".pth",
    ".safetensors",
)


def fingerprint(file: Path, name: str, variables: Iterable[object] = ()) -> str:
    """Of the callable `name` in `file`, an absolute path. `variables` may hold the paths of weights."""
    modules = _own_modules(file)
    named = [glob.escape(str(value)) for value in variables if isinstance(value, str | Path)]
    weights = set(_weights(named, file.parent))
    for path, tree in modules.items():
        weights.update(_weights(_patterns(tree), path.parent))
    code = sorted(digest(*_meaning(tree)) for tree in modules.values())
    return f"python-{digest(name, code, sorted(map(_hash_file, weights)))[:16]}"


def _own_modules(file: Path) -> dict[Path, ast.Module]:
    importable = {Path(entry).resolve() for entry in sys.path}
    roots = [root for root in (*file.parents, Path.cwd()) if root in importable and not is_library(root)]
    modules: dict[Path, ast.Module] = {}
    pending = [file]
    while pending:
        if (path := pending.pop()) not in modules:
            modules[path] = ast.parse(path.read_bytes(), path)
            pending += _imported_files(modules[path], path, roots)
    return modules


def _imported_files(tree: ast.Module, path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, folders = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            names = [module, *(f"{module}.{alias.name}" for alias in node.names)]
            folders = list(path.parents)[node.level - 1 : node.level] if node.level else roots
        else:
            continue
        for stem in (folder.joinpath(*name.split(".")) for name in names for folder in folders):
            yield from filter(Path.is_file, [Path(f"{stem}.py"), stem / "__init__.py"])


def _meaning(node: object) -> Iterator[object]:
    """The tree without docstrings. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        for child in node:
            yield from _meaning(child)
    elif not isinstance(node, ast.AST):
        yield node
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if value is not None and (inner := list(_meaning(value))):
                yield field, inner


def _patterns(tree: ast.Module) -> Iterator[str]:
    """Each text in the code as a glob pattern, in which the fields of an f-string stand for anything."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield glob.escape(node.value)
        elif isinstance(node, ast.JoinedStr):
            parts = [glob.escape(str(x.value)) if isinstance(x, ast.Constant) else "*" for x in node.values]
            if (pattern := "".join(parts)).endswith(WEIGHT_SUFFIXES):
                yield pattern


def _weights(patterns: Iterable[str], folder: Path) -> Iterator[Path]:
    """The files of weights that these name, or that lie in a folder that they name."""
    for pattern in set(patterns):
        if not pattern.isprintable() or not pattern.strip("./~ "):
            continue
        for base in (folder, Path.cwd()):
            found = [base / one for one in glob.glob(os.path.expanduser(pattern), root_dir=base)]
            # A policy's own folder also holds what is no part of it.
            inside = [one for path in found if path.resolve() != folder for one in path.glob("*")]
            if files := [one for one in found + inside if one.suffix in WEIGHT_SUFFIXES and one.is_file()]:
                yield from (one.resolve() for one in files)
                break


def _hash_file(path: Path) -> str:
    content = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            content.update(block)
    return content.hexdigest()
