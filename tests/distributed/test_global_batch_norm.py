from labkit import Tensor
from labkit.communication import get_rank
from labkit.compat.served.mint.normalization import SyncBatchNorm
from labkit.compat.served.obsolete_cells import GlobalBatchNorm


def test_statistics_are_shared_within_groups_of_the_given_size(pair):
    def program():
        norms = [GlobalBatchNorm(1, momentum=0.0, device_num_each_group=size) for size in (1, 2)]
        for norm in norms:
            norm.set_train()(Tensor([[get_rank() + 0.0]] * 2))
        return [norm.moving_mean.item() for norm in norms]

    assert pair(program) == [[0.0, 0.5], [1.0, 0.5]]


def test_mints_layer_normalises_by_the_rows_of_all_ranks(pair):
    def program():
        norm = SyncBatchNorm(1, eps=0.0, momentum=1.0).set_train()
        output = norm(Tensor([[get_rank() * 4.0]] * 2))
        return output[0].item(), norm.running_mean.item(), round(norm.running_var.item(), 4)

    assert pair(program) == [(-1.0, 2.0, 5.3333), (1.0, 2.0, 5.3333)]
