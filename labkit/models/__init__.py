"""Reference networks, written from their papers with labkit's public API."""

from labkit.models.alexnet import AlexNet
from labkit.models.bert import Bert
from labkit.models.bert_config import BertConfig
from labkit.models.bert_preprocessor import BertPreprocessor
from labkit.models.bert_tasks import BertClassifier, BertPretrainer, BertTagger
from labkit.models.crf import CRF
from labkit.models.lenet import LeNet5, LeNet5Fusion
from labkit.models.mobilenet import MobileNetV2, MobileNetV3, mobilenet_v3_large, mobilenet_v3_small
from labkit.models.resnet import ResNet, resnet18, resnet34, resnet50, resnet101
from labkit.models.shufflenet import ShuffleNetV2
from labkit.models.text_cnn import TextCNN
from labkit.models.text_lstm import TextLSTM
from labkit.models.vgg import VGG, vgg11, vgg13, vgg16, vgg19
from labkit.models.yolo import YOLOv3, yolov3_resnet18
from labkit.models.yolo_loss import YOLOv3Loss, YOLOv3WithLoss

__all__ = [
    "CRF",
    "VGG",
    "AlexNet",
    "Bert",
    "BertClassifier",
    "BertConfig",
    "BertPreprocessor",
    "BertPretrainer",
    "BertTagger",
    "LeNet5",
    "LeNet5Fusion",
    "MobileNetV2",
    "MobileNetV3",
    "ResNet",
    "ShuffleNetV2",
    "TextCNN",
    "TextLSTM",
    "YOLOv3",
    "YOLOv3Loss",
    "YOLOv3WithLoss",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "vgg11",
    "vgg13",
    "vgg16",
    "vgg19",
    "yolov3_resnet18",
]
