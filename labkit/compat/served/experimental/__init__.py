"""`mindspore.experimental.optim`, whose optimizers and schedulers have torch's arguments."""
