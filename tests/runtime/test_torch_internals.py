"""Torch still has each private name that labkit uses, and only one module uses them."""

import ast
import functools
import importlib
import pkgutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

import labkit

PACKAGE = Path(labkit.__file__).parent
HOME = PACKAGE / "runtime" / "torch_internals.py"

# A Cell is a torch module: it reads its hook tables at every call, and overrides one method.
ALLOWED = {
    "core/cell.py": {
        *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
        "_load_from_state_dict",
    },
    # These are MindSpore's names too, which its programs' subclasses use.
    "optim/subclass_api.py": {"_parameters"},
    "compat/served/experimental/schedulers.py": {"_get_closed_form_lr"},
}

IN_MODULES = {
    "torch": """_foreach_add _foreach_add_ _foreach_addcmul_ _foreach_copy_ _foreach_div
        _foreach_div_ _foreach_mul _foreach_mul_ _foreach_norm _foreach_sqrt _foreach_zero_
        _fused_adamw_ _fused_sgd_ _ctc_loss
        _standard_gamma""",
    "torch._C": """_is_alias_of _storage_Use_Count _len_torch_dispatch_stack DispatchKey
        _AutoDispatchBelowADInplaceOrView _dispatch_has_kernel_for_dispatch_key
        _current_graph_task_id""",
    "torch.overrides": "_get_current_function_mode_stack _pop_mode _push_mode",
    "torch.utils._device": "CURRENT_DEVICE",
    "torch._C._functorch": "is_batchedtensor peek_interpreter_stack",
    "torch._decomp": "get_decompositions",
    "torch.autograd.forward_ad": "_current_level",
    "torch.autograd.function": "_SingleLevelFunction",
    "torch.distributed.distributed_c10d": "_get_default_store",
    "torch.distributed:ProcessGroup": "_set_default_backend _register_backend",
    "torch.export._patches": """register_lstm_while_loop_decomposition
        register_gru_while_loop_decomposition""",
    "torch.fx.experimental._config": "patch backed_size_oblivious",
    "torch.nn.modules.loss": "_Loss",
    "torch.nn.modules.module": "_global_forward_hooks _global_forward_pre_hooks",
    "torch:ops.mkldnn": "_is_mkldnn_fp16_supported _is_mkldnn_bf16_supported _linear_pointwise",
    "torch.utils._python_dispatch": "TorchDispatchMode _get_current_dispatch_mode",
    "torch.utils._python_dispatch:TorchDispatchMode": "_should_skip_dynamo",
    "torch.utils._pytree": """GetAttrKey TreeSpec register_pytree_node tree_flatten tree_leaves
        tree_map tree_map_only tree_structure tree_unflatten _broadcast_to_and_flatten""",
}
IN_CUDA_BUILDS = "_cuda_endAllocateToPool"
SAMPLES = {
    "a tensor": lambda: torch.zeros(1),
    "a storage": lambda: torch.zeros(1).untyped_storage(),
    "a module": torch.nn.Module,
    "a compiled module": lambda: torch.compile(torch.nn.ReLU(), backend="eager"),
    "a kernel": lambda: torch.ops.aten.add.Tensor,
    "a graph": torch.fx.Graph,
    "a DataLoader": lambda: torch.utils.data.DataLoader([0]),
    "a DataLoader's pass": lambda: types.SimpleNamespace(  # Its other names are common ones.
        _index_sampler=iter(torch.utils.data.DataLoader([0]))._index_sampler
    ),
    "an optimizer": lambda: torch.optim.SGD([torch.zeros(1)]),
    "a scheduler": lambda: torch.optim.lr_scheduler.StepLR(SAMPLES["an optimizer"](), 1),
}
IN_OBJECTS = {
    "a tensor": "_version _base _backward_hooks _use_count",
    "a storage": "_cdata",
    "a module": """_parameters _buffers _modules _forward_hooks _forward_pre_hooks _backward_hooks
        _backward_pre_hooks _forward_hooks_with_kwargs _forward_pre_hooks_with_kwargs
        _compiled_call_impl _load_from_state_dict""",
    "a compiled module": "_orig_mod",
    "a kernel": "_schema _op_dk",
    "a DataLoader": "_iterator",
    "a DataLoader's pass": "_index_sampler",
    "a scheduler": "_step_count _last_lr",
}


def pairs(table):
    return [(owner, name) for owner, names in table.items() for name in names.split()]


def gone(what):
    return f"torch {torch.__version__} no longer has {what}. Replace it in labkit's {HOME.name}."


@pytest.mark.parametrize(("module", "name"), pairs(IN_MODULES))
def test_a_module_of_torch_still_has(module, name):
    try:
        holder = pkgutil.resolve_name(module if ":" in module else f"{module}:")
    except (ImportError, AttributeError):
        pytest.fail(gone(module))
    assert hasattr(holder, name), gone(f"{module}.{name}")


@pytest.mark.parametrize(("owner", "name"), pairs(IN_OBJECTS))
def test_an_object_of_torch_still_has(owner, name):
    assert hasattr(SAMPLES[owner](), name), gone(f"{name} on {owner}")


@pytest.mark.skipif(not torch.version.cuda, reason="this torch is built without CUDA")
def test_a_cuda_build_still_has():
    assert hasattr(torch._C, IN_CUDA_BUILDS), gone(IN_CUDA_BUILDS)


def test_the_tables_above_miss_nothing():
    listed = " ".join([*IN_MODULES, *IN_MODULES.values(), *IN_OBJECTS.values(), IN_CUDA_BUILDS])
    used = {name for _, name in private_uses(HOME.read_text("utf-8"))}
    for path in PACKAGE.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        attributes = (node for node in nodes if isinstance(node, ast.Attribute))
        used |= {node.attr for node in attributes if getattr(node.value, "id", "") == "pytree"}
    assert used - set(listed.replace(".", " ").replace(":", " ").split()) == set()


def test_labkit_imports_without_the_names_of_rare_features():
    code = """
import sys, torch
del torch._ctc_loss, torch._standard_gamma, torch._C._AutoDispatchBelowADInplaceOrView
del torch.distributed.distributed_c10d._get_default_store
torch.ops.mkldnn = object()
sys.modules["torch.export._patches"] = None
import labkit
print(labkit.nn.Dense(2, 3)(labkit.ops.ones((1, 2))).shape)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "(1, 3)\n", result.stderr


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@functools.cache
def members_of_torch_objects():
    names = {name for make in SAMPLES.values() for name in dir(make()) if is_private(name)}
    names |= {name for _, name in pairs(IN_MODULES) if is_private(name)}
    return names - {"_apply", "_indices", "_name", "_values"}  # Classes of labkit's have these too.


def root_of(node):
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return getattr(node, "id", None)


def private_uses(source, is_torch_class=lambda name: True):
    """Yield the line and the name of each."""
    tree, from_torch, own = ast.parse(source), {"pytree", "aten"}, set()
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if path[0] == "torch":
                from_torch.add(alias.asname or alias.name.partition(".")[0])
                yield from ((node.lineno, part) for part in path if is_private(part))
    members = members_of_torch_objects()
    for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        suspects = [node for node in ast.walk(kind) if own_member(node) in members]
        if suspects and not is_torch_class(kind.name):
            own.update(suspects)
        else:
            methods = (node for node in suspects if isinstance(node, ast.FunctionDef))
            yield from ((node.lineno, node.name) for node in methods)
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) if is_private(name) and node not in own:
                if name in members or root_of(node) in from_torch:
                    yield node.lineno, name
            case ast.Constant(str(name)) | ast.keyword(name) if name in members:
                yield node.lineno, name


def own_member(node):
    match node:
        case ast.Attribute(ast.Name("self"), name) | ast.FunctionDef(name):
            return name
    return None


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from torch.utils import _pytree as pytree", "_pytree"),
        ("from torch._dynamo import reset", "_dynamo"),
        ("import torch._inductor", "_inductor"),
        ("import torch\ntorch._foreach_neg(xs)", "_foreach_neg"),
        ("import torch.distributed as dist\ndist.utils._sync()", "_sync"),
        ("weights = layer._parameters", "_parameters"),
        ("getattr(loader, '_iterator', None)", "_iterator"),
        ("class A(Cell):\n def f(self): return self._buffers", "_buffers"),
        ("class A(Cell):\n def _call_impl(self): pass", "_call_impl"),
    ],
)
def test_the_scan_finds(source, name):
    assert [found for _, found in private_uses(source)] == [name]


def inherits_from_torch(relative_path, name):
    module = importlib.import_module(f"labkit.{relative_path[:-3].replace('/', '.')}")
    return any(base.__module__.startswith("torch") for base in getattr(module, name).__mro__)


def test_no_other_module_uses_a_private_name_of_torch():
    found = []
    for path in sorted(set(PACKAGE.rglob("*.py")) - {HOME}):
        relative = path.relative_to(PACKAGE).as_posix()
        is_torch_class = functools.partial(inherits_from_torch, relative)
        for line, name in private_uses(path.read_text("utf-8"), is_torch_class):
            # Recorded kernels are looked up by the names that the dispatcher gives them.
            is_kernel = relative.startswith("exporting/") and hasattr(torch.ops.aten, name)
            if not (is_kernel or name in ALLOWED.get(relative, ())):
                found.append(f"labkit/{relative}:{line}: {name}")
    assert not found, "\n".join([f"Give these plain names in {HOME.name}:", *found])
