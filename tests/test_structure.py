import ast
import re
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


def test_the_private_parts_of_other_libraries_that_we_use_are_these_and_exist():
    """Each is worth a fifth of some time or more, or has no public form. docs/architecture.md says which."""
    import torch
    from transformers import TrainingArguments

    private = re.compile(
        r"torch\.[\w.]*\._[a-z]\w+|\w+\._(?:n_gpu|forward_\w+|parameters|buffers|version|keys_to_\w+)\b"
    )
    found = {
        (file.name, name)
        for file in PACKAGE.rglob("*.py")
        for name in private.findall(file.read_text("utf-8"))
    }
    operators = ["_linear_pointwise", "_convolution_pointwise", "_is_mkldnn_bf16_supported"]
    operators += ["_reorder_linear_weight", "_reorder_convolution_weight"]
    attributes = ["_forward_hooks", "_forward_pre_hooks", "_parameters", "_buffers"]
    assert found == {
        *(("hybrid_kernels.py", f"torch.ops.mkldnn.{name}") for name in operators),
        ("hybrid_kernels.py", "torch.cpu._is_avx512_bf16_supported"),
        *(("hf.py", f"part.{name}") for name in attributes),
        ("hf.py", "tensor._version"),
        ("trainer.py", "args._n_gpu"),
        ("run_folder.py", "model._keys_to_ignore_on_save"),
    }
    assert not torch.backends.mkldnn.is_available() or all(
        hasattr(torch.ops.mkldnn, name) for name in operators
    )
    assert all(hasattr(torch.nn.Identity(), name) for name in attributes) and torch.zeros(1)._version == 0
    assert hasattr(torch.cpu, "_is_avx512_bf16_supported") and hasattr(
        TrainingArguments(use_cpu=True), "_n_gpu"
    )
