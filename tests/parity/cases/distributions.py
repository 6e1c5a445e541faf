"""The distributions of `nn.probability`."""

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table

CASES = Table(is_served=True)
compare = Expressions(CASES)

AT_A_VALUE = "prob log_prob cdf survival_function"
# Each distribution, values for it, another one's parameters, and the methods that MindSpore has.
KINDS = [
    ("Normal(0.5, [1, 2, 3, 4])", "m", "m, p", f"{AT_A_VALUE} log_cdf mean sd var mode entropy"),
    ("Uniform(-1.0, 1.0)", "m", "-p - 1, p + 1", f"{AT_A_VALUE} mean sd var entropy"),
    ("Exponential(2.0)", "m", "p", f"{AT_A_VALUE} mean sd var mode entropy"),
    ("Beta([0.5, 2, 3, 4], [2.0])", "u", "p, u", "prob log_prob mean sd var mode entropy"),
    ("Gamma([0.5, 2, 3, 4], [2.0])", "p", "p, u", f"{AT_A_VALUE} mean sd var mode entropy"),
    ("Cauchy(0.5, 2.0)", "m", "m, p", f"{AT_A_VALUE} mode entropy"),
    ("Gumbel([0.5], [2.0])", "m", "m, p", f"{AT_A_VALUE} mean sd mode entropy"),
    ("LogNormal(0.5, 0.7)", "p", "m, p", f"{AT_A_VALUE} mean sd var mode entropy"),
    ("Logistic(0.5, 2.0)", "m", "", f"{AT_A_VALUE} log_survival mean sd mode entropy"),
    ("Laplace(0.5, 2.0)", "m", "", "prob log_prob"),
    ("HalfNormal(0.5, 2.0)", "m", "", "prob"),
    ("StudentT(3.0, 0.5, 2.0)", "m", "", "prob log_prob"),
    ("Bernoulli(0.3)", "b.float()", "u", f"{AT_A_VALUE} mean sd var entropy"),
    ("Geometric(0.3)", "m * 3", "u", "prob cdf survival_function mean sd var mode entropy"),
    ("Poisson([0.5, 2.5, 3.5, 4.5])", "j.float()", "", f"{AT_A_VALUE} mean sd var mode"),
    ("Categorical([0.2, 0.5, 0.3])", "k", "ops.softmax(m.T)", "prob log_prob mode entropy"),
]
for made, value, other, methods in KINDS:
    for method in methods.split():
        takes_a_value = "prob" in method or "cdf" in method or "survival" in method
        compare.values(CURRENT, f"msd.{made}.{method}({value if takes_a_value else ''})")
    for method in ("kl_loss", "cross_entropy") if other else ():
        compare.values(CURRENT, f"msd.{made}.{method}('{made.partition('(')[0]}', {other})")

compare.gradients(
    CURRENT,
    """
    msd.Normal().log_prob(m, n, p)  msd.Normal()('kl_loss', 'Normal', m, p, n, u)
    msd.Normal(0.0, 1.0).log_prob(m, sd=p)  msd.Bernoulli()('log_prob', u, p / 4)
    msd.Categorical().log_prob(k, ops.softmax(m))  msd.Categorical().entropy(ops.softmax(m))
    """,
)
compare.values(
    CURRENT,
    """
    msd.Normal(0.0, 1.0).sample((2,), m, p).shape  msd.Bernoulli(0.5).sample((2, 3)).shape
    str(msd.Bernoulli(0.5).sample((2,)).dtype)  msd.Normal(1.0, 2.0).get_dist_args()
    msd.Gamma([1.0], [2.0]).rate  msd.Normal().get_dist_type()  msd.Poisson([2.0]).prob(p)
    msd.Bernoulli().log_prob(b.float(), probs1=b[:1].float())  msd.Normal(m, 1.0).batch_shape
    msd.Exponential(1.0).log_survival(p * 20)  msd.Logistic(0.0, 1.0).log_survival(p * 20)
    msd.Normal(0.0, 1.0, dtype=ms.float64).log_prob(m)  msd.Normal(0.0, 1.0).is_scalar_batch
    """,
)
compare.refusals(
    CURRENT,
    """
    msd.Normal(0.0, 0.0)  msd.Normal(0.0, 1.0, dtype=ms.int32)  msd.Normal().mean()
    msd.Uniform(1.0, 1.0)  msd.Bernoulli(1.0)  msd.Categorical([0.2, 0.2])  msd.Beta([-1.0], [1.0])
    msd.Poisson([0.0])  msd.Exponential(-1.0)  msd.Cauchy(0.0, 1.0).mean()  msd.Normal(True, 1.0)
    msd.Normal(0.0, 1.0).sample([2])  msd.Normal(0.0, 1.0, seed=-1)  msd.Poisson(1.0)
    msd.Normal((0.0,), 1.0)
    """,
)
