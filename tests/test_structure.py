import ast
from collections import Counter
from pathlib import Path

import pytest

import emotone
from emotone.checkpoint import AUTO_CLASSES

PACKAGE = Path(emotone.__file__).parent
# Each may import only from those before it.
LAYERS = [
    *(
        "text",
        "errors",
        "files",
        "labels",
        "audio",
        "models",
        "checkpoint",
        "results",
        "annotations",
        "export",
    ),
    *("inference", "__init__", "hf", "corpora", "evaluation", "publishing", "training", "apps", "cli"),
]


def imports(file):
    """(how many leading dots, module) of every import, also those inside functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module == "emotone":
            yield from ((0, f"emotone.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module or ""


def layer_of(module):
    name = [*module.split("."), "__init__"][1]
    return name if name in LAYERS else "__init__"


def test_a_folder_imports_only_from_those_above_it():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {module}"
        for file in PACKAGE.rglob("*.py")
        if file.name != AUTO_CLASSES
        for dots, module in imports(file)
        if dots > 1
        or (
            module.split(".")[0] == "emotone"
            and LAYERS.index(layer_of(module)) > LAYERS.index(Path(file.relative_to(PACKAGE).parts[0]).stem)
        )
    ]
    assert upward == []


@pytest.mark.parametrize("file", sorted((PACKAGE / "models").glob("*.py")), ids=lambda file: file.name)
def test_models_can_be_remote_code(file):
    for dots, module in imports(file):
        assert module.split(".")[0] != "emotone"
        assert dots == 0 or (dots == 1 and (file.parent / f"{module}.py").is_file())


def test_no_two_files_or_classes_share_a_name():
    files = [file for file in PACKAGE.rglob("*.py") if file.name not in ("__init__.py", AUTO_CLASSES)]
    trees = [ast.parse(file.read_bytes()) for file in files]
    classes = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    counts = Counter([*(file.name for file in files), *classes])
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_package_does_not_need_the_laboratory():
    assert not [
        file for file in PACKAGE.rglob("*.py") for _, name in imports(file) if name.startswith("research")
    ]
