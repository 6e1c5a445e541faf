"""Tiny transformers models, made from a config, and rows of token ids for them."""

import datasets
import numpy as np
import peft
import torch
import transformers

VOCABULARY = 40


def classifier(**config):
    torch.manual_seed(0)
    sizes = {"dim": 32, "hidden_dim": 64, "n_heads": 2, "n_layers": 2} | config
    config = transformers.DistilBertConfig(vocab_size=VOCABULARY, **sizes)
    return transformers.DistilBertForSequenceClassification(config)


def language_model(kind=transformers.GPT2LMHeadModel, **config):
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 64} | config
    tokens = {"bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
    return kind(transformers.GPT2Config(vocab_size=VOCABULARY, **tokens, **sizes))


def with_lora(network):
    is_gpt = network.config.model_type == "gpt2"
    config = peft.LoraConfig(
        task_type="CAUSAL_LM" if is_gpt else "SEQ_CLS",
        target_modules=["c_attn"] if is_gpt else ["q_lin", "v_lin"],
        fan_in_fan_out=is_gpt,
        lora_dropout=0.05,
    )
    return peft.get_peft_model(network, config)


def reviews(count=128, seed=0):
    """Most tokens of a row are from its class's half of the vocabulary."""
    random, rows = np.random.default_rng(seed), []
    for label in random.integers(2, size=count).tolist():
        length = random.integers(8, 14)
        halves = np.where(random.random(length) < 0.9, label, 1 - label)
        ids = [1, *(2 + 19 * halves + random.integers(19, size=length)).tolist()]
        rows.append({"text": str(ids), "input_ids": ids, "label": label})
    return datasets.Dataset.from_list(rows)


def sequences(count=128, seed=0):
    """Each token is one, two or three above the last."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        steps = random.integers(1, 4, size=random.integers(20, 30))
        rows.append({"input_ids": (2 + (random.integers(38) + steps.cumsum()) % 38).tolist()})
    return datasets.Dataset.from_list(rows)


def padded(rows):
    ids = [torch.tensor(row["input_ids"]) for row in rows]
    ids = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
    has_classes = "label" in rows[0]
    labels = torch.tensor([r["label"] for r in rows]) if has_classes else ids.where(ids > 0, -100)
    batch = {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": labels}
    return transformers.BatchEncoding(batch)


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
