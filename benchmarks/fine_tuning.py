"""distilbert and distilgpt2 with LoRA, and texts for them from installed code's documentation."""

import sysconfig
from pathlib import Path

import datasets
import peft
import torch
import transformers

from benchmarks.language_models import NAME as GPT
from benchmarks.language_models import passages

BERT = "distilbert/distilbert-base-uncased"


def pretrained(name: str, has_lora: bool = True):
    """Return the network, its tokenizer and a collator."""
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if name == GPT:
        tokenizer.pad_token = tokenizer.eos_token
        network = transformers.AutoModelForCausalLM.from_pretrained(name)
        lora = peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    else:
        network = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        lora = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["q_lin", "v_lin"])
        collator = transformers.DataCollatorWithPadding(tokenizer)
    return peft.get_peft_model(network, lora) if has_lora else network, tokenizer, collator


def texts(name: str, tokenizer, count: int) -> datasets.Dataset:
    """The classifier is to tell the standard library's passages from torch's."""
    folders = [Path(sysconfig.get_path("stdlib")), Path(torch.__file__).parent]
    sources = folders[: 1 + (name == BERT)]
    found = [passages(tokenizer, count // len(sources), 0, each).tolist() for each in sources]
    # Cut to different lengths, so that batches need padding.
    rows = [
        {"input_ids": ids[: len(ids) - at % 8]} | ({"label": label} if name == BERT else {})
        for label, each in enumerate(found)
        for at, ids in enumerate(each)
    ]
    return datasets.Dataset.from_list(rows).shuffle(seed=0)
