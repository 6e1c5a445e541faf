"""Lightning, with its logger, progress bar and checkpoints off."""

import lightning
import torch.nn.functional as F
from torch.utils.data import DataLoader

from benchmarks.training.tasks import Task
from benchmarks.training.with_torch import DEVICE, Rows, network, optimizer_for


def train(task: Task, images, labels, epochs: int, after_step) -> None:
    class Classifier(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.net = network(task)

        def training_step(self, batch):
            return F.cross_entropy(self.net(batch[0]), batch[1])

        def on_train_batch_end(self, outputs, batch, batch_idx) -> None:
            after_step(outputs["loss"])

        def configure_optimizers(self):
            return optimizer_for(task, self.net)

    precision = "16-mixed" if task.is_mixed else "32-true"
    trainer = lightning.Trainer(
        accelerator=DEVICE.type, devices=1, max_epochs=epochs, precision=precision, barebones=True
    )
    trainer.fit(Classifier(), DataLoader(Rows(task, images, labels), task.batch, shuffle=True))
