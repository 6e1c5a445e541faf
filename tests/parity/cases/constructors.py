"""Arguments that the constructors of `nn` and `train` refuse, and unusual ones that they take."""

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table

CASES = Table(is_served=True)
expressions = Expressions(CASES)

expressions.refusals(
    CURRENT,
    """
    nn.Dense(None, 2)  nn.Dense(2, 0)  nn.Dense(np.int64(2), 2)  nn.Dense(2, 2, dtype=None)
    nn.Dense(2, 2, has_bias=np.True_)  nn.ReLU(True)  nn.Sigmoid(inplace=True)  nn.PReLU(w=1)
    nn.Conv2d(2, 2, [3, 3])  nn.Conv2d(2, 2, (3, 3, 3))  nn.Conv2d(2, 2, 3, pad_mode='SAME')
    nn.Conv2d(2, 2, 3, pad_mode=None)  nn.Conv1d(2, 2, (3,))  nn.Conv1d(2, 2, 3, 1, 'pad', (1, 1))
    nn.Conv2dTranspose(2, 2, 3, [2, 2])  nn.Conv3d(2, 2, np.int32(3))  nn.Conv2dBnAct(2, 2, [1, 1])
    nn.MaxPool2d([2, 2])  nn.MaxPool2d(2, None)  nn.MaxPool1d((2,))  nn.AvgPool3d(2, ceil_mode=1)
    nn.AdaptiveAvgPool2d([1, 1])  nn.ZeroPad2d([1, 1])  nn.Moments([0, 1])  nn.Dropout2d(0)
    nn.BatchNorm2d(2, use_batch_statistics=1)  nn.GroupNorm(1, 2, 1)  nn.InstanceNorm2d(2, 0.1, 1)
    nn.LSTM(2, 2, 2, dropout=0)  nn.RNNCell(2, 2, True, None)  nn.EmbeddingLookup(4, 2, max_norm=1)
    nn.CrossEntropyLoss([1.0, 2.0])  nn.CrossEntropyLoss(label_smoothing=0)  nn.MSELoss(None)
    nn.FocalLoss(gamma=2)  nn.DiceLoss(1)  nn.CosineEmbeddingLoss(0)  nn.GaussianNLLLoss(eps=1)
    nn.TripletMarginWithDistanceLoss(margin=1)
    nn.Momentum([P(v)], 0.1, 0)  nn.Momentum(None, 0.1, 0.9)  nn.SGD([P(v)], np.float32(0.1))
    nn.Adam([P(v)], beta1=1)  nn.Adam([P(v)], beta1=1.0)  nn.AdamWeightDecay([P(v)], eps=1)
    nn.RMSProp([P(v)], momentum=0)  nn.Adagrad([P(v)], 1)  nn.Adadelta([P(v)], rho=1)
    nn.FTRL([P(v)], l1=0)  nn.ASGD([P(v)], t0=10)  nn.Rprop([P(v)], step_sizes=(1, 50))
    nn.AdaFactor([P(v)], weight_decay=0)  nn.LARS(nn.SGD([P(v)]), coefficient=1)
    nn.SGD([{'params': [P(v, 'v')], 'lr': [0.1, 0.2]}, {'params': [P(m, 'm')], 'lr': [0.1] * 3}])
    nn.SGD([{'params': [P(v, 'v')], 'lr': [0.1, 0.2]}, {'params': [P(m, 'm')]}], [0.1] * 3)
    nn.WarmUpLR(1, 5)  nn.CosineDecayLR(0, 0.1, 5)  nn.PolynomialDecayLR(0.1, 0.0, 5, 1)
    nn.cosine_decay_lr(0, 0.1, 4, 2, 2)  nn.piecewise_constant_lr([2, 4], [1, 0.1])
    ms.train.Accuracy('x')  ms.train.Recall(None)  ms.train.ConfusionMatrix(2, threshold=1)
    ms.train.EarlyStopping(mode=None)  ms.train.ReduceLROnPlateau(factor=2)
    ms.train.LossMonitor(np.int64(5))  ms.train.TimeMonitor(data_time=1)
    """,
)
expressions.values(
    CURRENT,
    """
    nn.Identity(3, inplace=True)(v)  nn.Dropout(0.9, 0.25).p  ms.train.TimeMonitor(-1).data_size
    nn.SGD([P(v)], 1, 0, weight_decay=0).get_lr()  nn.MaxPool2d(2, return_indices=None)(x)
    nn.BatchNorm2d(3, np.float32(0.5), 1)(x)
    nn.PoissonNLLLoss(0, 1)(p, u)  nn.AvgPool1d(2, 3, 'same', ceil_mode=True)(c)
    nn.AvgPool2d(2, 2, ceil_mode=True)(x)  nn.AvgPool2d(2, 2, 'same', ceil_mode=True)(x)
    nn.AvgPool2d(2, 2, 'same', count_include_pad=False)(x)
    nn.AvgPool2d(2, 2, divisor_override=3)(x)  nn.AvgPool2d(2, 2, 'same', divisor_override=3)(x)
    nn.AvgPool2d((1, 1, 2, 3), (1, 1, 2, 1))(x)  nn.LayerNorm([4], epsilon=0.0)(m)
    nn.GroupNorm(1, 3, 0.0)(x)  nn.Dropout(dtype=None)(m)  nn.GRU(4, 2, dtype=None)(c)[0].shape
    nn.MultiheadAttention(4, 2, batch_first=1, dtype=None)(c, c, c)[1].shape
    ms.train.DynamicLossScaleManager(8, 4).decrease_ratio
    nn.MultiMarginLoss()(m, k.astype(ms.int64), v)
    nn.MultiMarginLoss(weight=v)(m, k.astype(ms.int64), v * 2)
    nn.FractionalMaxPool2d(2, (2, 3), None, True, T([[[0.3, 0.6]]]))(x[:1, :1])
    nn.FractionalMaxPool3d(1, None, 0.5, False, T([[[0.3, 0.6, 0.1]]]))(x[None, :1])
    """,
)
expressions.gradients(
    CURRENT,
    """
    nn.TripletMarginWithDistanceLoss()(m, n, p)
    nn.TripletMarginWithDistanceLoss(lambda a, z: (a - z).abs().sum(1), True, 'none', 2.0)(m, n, p)
    """,
)
