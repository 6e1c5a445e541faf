"""distilgpt2, fine-tuned on passages from the documentation strings of installed code."""

import ast
import sysconfig
from pathlib import Path

import numpy as np
import torch

import labkit as lk

NAME = "distilbert/distilgpt2"
TOKENS = 32


def pretrained():
    """Return the network and its tokenizer. This takes `pip install transformers`."""
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(NAME)
    return network, transformers.AutoTokenizer.from_pretrained(NAME)


def passages(tokenizer, count: int, seed: int, folder: Path | None = None) -> np.ndarray:
    """Return the first tokens of distinct docstrings, by default the standard library's."""
    folder = folder or Path(sysconfig.get_path("stdlib"))
    files = sorted({*folder.glob("*.py"), *folder.glob("*/*.py")})
    kinds = ast.FunctionDef, ast.ClassDef, ast.Module
    trees = (ast.parse(each.read_bytes()) for each in files if "test" not in each.parent.name)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, kinds))
    texts = sorted({" ".join((ast.get_docstring(node) or "").split())[:400] for node in nodes})
    ids = [each[:TOKENS] for each in tokenizer(texts).input_ids if len(each) >= TOKENS]
    return np.random.default_rng(seed).permutation(np.unique(ids, axis=0))[:count]


class NextToken(torch.nn.Module):
    def __init__(self, network) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids):
        return self.network(ids).logits


def next_token_loss(logits, ids):
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())


def fine_tuned(network, ids: np.ndarray, epochs: int, rate: float = 5e-5) -> lk.Model:
    optimizer = torch.optim.AdamW(network.parameters(), rate)
    model = lk.Model(NextToken(network), next_token_loss, optimizer)
    model.train(epochs, (ids, ids), batch_size=16, progress=False)
    return model
