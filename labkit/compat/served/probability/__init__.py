"""`mindspore.nn.probability.distribution`, over `torch.distributions`."""
