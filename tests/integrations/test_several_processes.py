"""Both trainers on two processes, each of which runs this file."""

import subprocess
import sys
import tempfile

import pytest
import torch
import transformers

import labkit.runs.writer
from labkit.integrations import huggingface, lightning
from tests.integrations.steering import At
from tests.integrations.test_lightning import Plain, fitted
from tests.integrations.transformers_parts import classifier, padded, reviews


@pytest.mark.slow
@pytest.mark.cpu
@pytest.mark.parametrize("library", ["huggingface", "lightning"])
def test_all_obey_the_first_ones_controls_and_the_loss_is_their_mean(library):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = [*launch, "--local-addr=127.0.0.1", "-m", "tests.integrations.test_several_processes"]
    output = subprocess.check_output([sys.executable, *command, library], text=True, timeout=300)
    assert output.count("in step") == 2


def main(library):
    labkit.runs.writer._REFRESH_SECONDS = 0
    views = [At(2, multiplier=0.5), At(4, stop=True)]
    if library == "huggingface":
        callback, network = huggingface.LabkitCallback(views=views), classifier()
        options = {"use_cpu": True, "ddp_backend": "gloo", "lr_scheduler_type": "constant"}
        args = transformers.TrainingArguments(tempfile.mkdtemp(), logging_steps=1, **options)
        trainer = transformers.Trainer(network, args, padded, reviews(), callbacks=[callback])
        trainer.train()
        losses = [each["loss"] for each in trainer.state.log_history if "loss" in each]
    else:
        callback = lightning.LabkitCallback(views=views)
        network = fitted(Plain(), callback, strategy="ddp", devices=2)
        torch.distributed.all_reduce(total := torch.tensor(network.losses))
        losses = (total / 2).tolist()
    history = callback.run.history
    assert history.loss.tolist() == pytest.approx(losses)
    assert (history.lr / history.lr[0]).tolist() == pytest.approx([1, 1, 0.5, 0.5])
    own = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    torch.distributed.broadcast(first := own.clone(), 0)
    assert torch.equal(own, first)
    print("in step")


if __name__ == "__main__":
    main(sys.argv[1])
