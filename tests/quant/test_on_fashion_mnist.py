import numpy as np
import onnxruntime
import pytest

import labkit as lk
from labkit import models, nn, quant
from labkit.dataset import fashion_mnist, vision


def trained(net, data, epochs, peak_rate):
    steps = epochs * len(data)
    rates = nn.cosine_decay_lr(0.0, peak_rate, steps, 1, steps)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rates))
    model.train(epochs, data, progress=False)
    return net.set_train(False)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_quantised_lenet_is_as_good_much_smaller_and_the_same_in_onnx_runtime(seed, tmp_path):
    lk.set_seed(seed)
    prepare = [vision.Pad(2), vision.ToTensor()]
    train = fashion_mnist("train", full=True).map(prepare).batch(64)
    images, labels = next(iter(fashion_mnist("test", full=True).map(prepare).batch(10_000)))

    def measured(net, name):
        path = lk.export(net, images[:1], file_name=tmp_path / name, dynamic_axes=[0])
        (logits,) = onnxruntime.InferenceSession(path).run(None, {"input": images.asnumpy()})
        guesses = net(images).argmax(1).asnumpy()
        accuracy = np.mean(guesses == labels.asnumpy())
        agreement = np.mean(guesses == logits.argmax(1))
        print(f"{name}: accuracy {accuracy}, {path.stat().st_size} bytes, agreement {agreement}")
        return accuracy, path.stat().st_size, agreement

    net = trained(models.LeNet5Fusion(), train, 4, 0.003)
    accuracy, size, _ = measured(net, "float.onnx")
    net = trained(quant.QuantizationAwareTraining().quantize(net), train, 1, 0.0003)
    new_accuracy, new_size, agreement = measured(net, "int8.onnx")
    assert accuracy > 0.88 and new_accuracy > accuracy - 0.01
    assert size / new_size >= 3 and agreement >= 0.99
