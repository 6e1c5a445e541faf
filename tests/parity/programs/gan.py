"""A convolutional GAN: two networks and two optimizers that take turns."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests.parity.whole_programs import weights_of, with_known_weights


class Pair(nn.Cell):
    def __init__(self):
        super().__init__()
        self.generator = nn.SequentialCell(
            nn.Conv2dTranspose(5, 6, 4, pad_mode="valid"),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.Conv2dTranspose(6, 1, 4, 2, pad_mode="pad", padding=1),
            nn.Tanh(),
        )
        self.critic = nn.SequentialCell(
            nn.Conv2d(1, 4, 4, 2, pad_mode="pad", padding=1),
            nn.BatchNorm2d(4),
            nn.LeakyReLU(0.2),
            nn.Conv2d(4, 1, 4, pad_mode="valid"),
            nn.Flatten(),
            nn.Sigmoid(),
        )


def main(folder):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    random = np.random.RandomState(0)
    pair, loss_fn = with_known_weights(Pair()).set_train(), nn.BCELoss(reduction="mean")
    generator, critic = pair.generator, pair.critic
    # With the default eps, Adam magnifies the rounding of gradients that are nearly 0.
    adam = nn.Adam(generator.trainable_params(), 0.002, beta1=0.5, eps=1e-5)
    rms_prop = nn.RMSProp(critic.trainable_params(), 0.01)

    def judged(images, is_real):
        verdicts = critic(images)
        return loss_fn(verdicts, ops.ones_like(verdicts) * is_real)

    def generator_loss(noise):
        fakes = generator(noise)
        return judged(fakes, 1), fakes

    def critic_loss(reals, fakes):
        return judged(reals, 1) + judged(ops.stop_gradient(fakes), 0)

    of_generator = ms.value_and_grad(generator_loss, None, adam.parameters, has_aux=True)
    of_critic = ms.value_and_grad(critic_loss, None, rms_prop.parameters)
    losses = []
    for _ in range(5):
        noise = ms.Tensor(random.randn(6, 5, 1, 1), ms.float32)
        reals = ms.Tensor(random.uniform(-1, 1, (6, 1, 8, 8)), ms.float32)
        (fooling, fakes), gradients = of_generator(noise)
        adam(gradients)
        judging, gradients = of_critic(reals, fakes)
        rms_prop(gradients)
        losses.append([fooling.asnumpy(), judging.asnumpy()])
    drawn = generator.set_train(False)(noise).asnumpy()
    return {"losses": losses, "drawn": drawn, **weights_of(pair)}
