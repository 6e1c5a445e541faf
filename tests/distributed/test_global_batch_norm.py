from labkit import Tensor
from labkit.communication import get_rank
from labkit.compat.served.obsolete_cells import GlobalBatchNorm


def test_statistics_are_shared_within_groups_of_the_given_size(pair):
    def program():
        norms = [GlobalBatchNorm(1, momentum=0.0, device_num_each_group=size) for size in (1, 2)]
        for norm in norms:
            norm.set_train()(Tensor([[get_rank() + 0.0]] * 2))
        return [norm.moving_mean.item() for norm in norms]

    assert pair(program) == [[0.0, 0.5], [1.0, 0.5]]
