"""LeNet-5: LeCun et al., 1998, "Gradient-Based Learning Applied to Document Recognition"."""

from labkit import Tensor, nn
from labkit.common.initializer import HeNormal, XavierNormal
from labkit.models.vision_parts import check_images, check_sizes


class LeNet5(nn.Cell):
    """LeNet-5 for 32×32 images, in its modern form: ReLU, max pooling and full connections.

    As in MindSpore's tutorials the convolutions have no bias, so their checkpoints fit.

    >>> from labkit import ops
    >>> LeNet5()(ops.zeros((4, 1, 32, 32))).shape
    (4, 10)
    """

    def __init__(self, num_classes: int = 10, *, in_channels: int = 1) -> None:
        super().__init__()
        check_sizes("LeNet5", num_classes, in_channels)
        self.conv1 = nn.Conv2d(in_channels, 6, 5, pad_mode="valid", weight_init=HeNormal())
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", weight_init=HeNormal())
        self.fc1 = nn.Dense(16 * 5 * 5, 120, HeNormal(), "zeros")
        self.fc2 = nn.Dense(120, 84, HeNormal(), "zeros")
        self.fc3 = nn.Dense(84, num_classes, XavierNormal(), "zeros")
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(2, 2)

    def construct(self, x: Tensor) -> Tensor:
        check_images("LeNet5", x, 32)
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        x = self.relu(self.fc1(x.reshape(-1, 16 * 5 * 5)))
        return self.fc3(self.relu(self.fc2(x)))


class LeNet5Fusion(nn.Cell):
    """`LeNet5` in the blocks that quantisation converts.

    Its `conv1.conv.weight` is `LeNet5`'s `conv1.weight`, its `fc1.dense.bias` is `fc1.bias`, and
    so on.
    """

    def __init__(self, num_classes: int = 10, *, in_channels: int = 1) -> None:
        super().__init__()
        check_sizes("LeNet5Fusion", num_classes, in_channels)
        self.conv1 = nn.Conv2dBnAct(
            in_channels, 6, 5, pad_mode="valid", weight_init=HeNormal(), activation="relu"
        )
        self.conv2 = nn.Conv2dBnAct(
            6, 16, 5, pad_mode="valid", weight_init=HeNormal(), activation="relu"
        )
        self.fc1 = nn.DenseBnAct(16 * 5 * 5, 120, HeNormal(), activation="relu")
        self.fc2 = nn.DenseBnAct(120, 84, HeNormal(), activation="relu")
        self.fc3 = nn.DenseBnAct(84, num_classes, XavierNormal())
        self.pool = nn.MaxPool2d(2, 2)

    def construct(self, x: Tensor) -> Tensor:
        check_images("LeNet5Fusion", x, 32)
        x = self.pool(self.conv1(x))
        x = self.pool(self.conv2(x))
        return self.fc3(self.fc2(self.fc1(x.reshape(-1, 16 * 5 * 5))))
