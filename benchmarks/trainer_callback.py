"""Measure what LabkitCallback adds to a Trainer's run, in JupyterLab with Chromium watching.

The same run without the callback takes place in a second process, and the two take turns step by
step, so that a slow spell of the machine hits both alike. Each side's time is that of its whole
call of `train` without its waits, so it includes the start and the final pictures.
"""

import argparse
import json
import multiprocessing
import tempfile
import time

import numpy as np
import transformers

from benchmarks.fine_tuning import BERT, GPT, pretrained, texts
from benchmarks.in_lab import run_in_lab, write_result
from benchmarks.report import megabytes, print_table, reset_peak
from labkit.integrations.huggingface import LabkitCallback

CASES = {
    "distilbert with LoRA": (BERT, True),
    "distilgpt2 with LoRA": (GPT, True),
    "distilgpt2, all weights": (GPT, False),
}


class Turns(transformers.TrainerCallback):
    def __init__(self, other) -> None:
        self.other, self.seconds = other, []

    def wait(self) -> None:
        self.other.recv()
        self.began = time.perf_counter()

    def hand_over(self) -> None:
        self.seconds.append(time.perf_counter() - self.began)
        self.other.send(None)

    def on_step_end(self, *args, **kwargs) -> None:
        self.hand_over()
        self.wait()


def train(case: str, steps: int, other, callbacks=()) -> dict:
    network, tokenizer, collator = pretrained(*CASES[case])
    data, turns = texts(CASES[case][0], tokenizer, 800), Turns(other)
    with tempfile.TemporaryDirectory() as folder:
        rate = 3e-4 if CASES[case][1] else 5e-5
        args = transformers.TrainingArguments(
            folder, max_steps=steps, learning_rate=rate, save_strategy="no", disable_tqdm=True
        )
        trainer = transformers.Trainer(network, args, collator, data, callbacks=[*callbacks, turns])
        if not callbacks:
            other.send(None)
        turns.wait()
        before = reset_peak()
        trainer.train()
        turns.hand_over()
    return {"seconds": turns.seconds, "memory": megabytes("VmHWM") - before}


def train_plainly(case: str, steps: int, other) -> None:
    other.send(json.dumps(train(case, steps, other)))


def train_both(case: str, steps: int) -> None:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=train_plainly, args=(case, steps, theirs))).start()
    on = train(case, steps, ours, [callback := LabkitCallback()])
    ours.recv()
    off = json.loads(ours.recv())
    process.join()
    samples = callback.gradients._store.samples
    size = sum(each.values.nbytes + each.shares.nbytes + each.ranges.nbytes for each in samples)
    result = {"on": on["seconds"], "off": off["seconds"], "memory": on["memory"] - off["memory"]}
    result |= {"sample": size / len(samples), "findings": [e.kind for e in callback.run.findings]}
    write_result(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options, rows = parser.parse_args(), []
    for case in options.cases:
        call = f"train_both({case!r}, {options.steps})"
        result = run_in_lab("trainer_callback", call, ".lk-inspector")
        on, off = np.array(result["on"]), np.array(result["off"])
        # The early samples fall into the first 50 steps, and the last entry is the end.
        once = (on - off)[:50].sum() + (on - off)[-1]
        whole, later = (
            100 * (on[at].sum() / off[at].sum() - 1) for at in (slice(None), slice(50, -1))
        )
        figures = [f"{1000 * np.median(off):.0f}", f"{whole:.1f}%", f"{once:.1f}", f"{later:.1f}%"]
        memory = [f"{result['memory']:.0f}", f"{result['sample'] / 1000:.0f}"]
        rows.append([case, *figures, *memory, ", ".join(result["findings"]) or "none"])
    headings = ["", "ms for a step", "Added to the run", "s added to start and end", "Added after"]
    print_table([*headings, "MB added to the peak", "kB a sample", "Findings"], rows)


if __name__ == "__main__":
    main()
