import pytest
from torch.nn.modules import module as torch_modules
from torch.optim import optimizer as torch_optimizers

from labkit.core.scope import scope


@pytest.fixture(autouse=True)
def no_hook_is_left():
    yield
    assert not (scope.call_taps or scope.update_taps)
    assert not (torch_modules._global_forward_hooks or torch_modules._global_forward_pre_hooks)
    assert not torch_optimizers._global_optimizer_pre_hooks
    assert not torch_optimizers._global_optimizer_post_hooks
