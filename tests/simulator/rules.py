"""Where CUDA's kernels differ from the CPU's, by the names of ATen's operators.

The missing kernels and types are those in the dispatch table and the `OpInfo`s of torch 2.11.
"""

import torch


def _names(text):
    return frozenset(text.split())


ABSENT = _names("""
    histogram _histogramdd_bin_edges _histogramdd_from_bin_cts _histogramdd_from_bin_tensors
    mkldnn_rnn_layer quantize_per_tensor _scaled_dot_product_flash_attention_for_cpu
""")
FLOATS_ONLY = _names("""
    addbmm addmm addmv baddbmm bmm dot mm vdot convolution avg_pool2d avg_pool3d
    max_pool2d_with_indices max_pool3d_with_indices upsample_bilinear2d upsample_bicubic2d
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa
""")
NO_HALVES = _names("igamma igammac histc")

# They cannot raise for a bad value, which the host never sees. They assert, and end the context.
ASSERTING = _names("""
    index _index_put_impl index_select index_add index_copy index_fill index_reduce gather take put
    scatter scatter_add scatter_reduce masked_scatter embedding_renorm _embedding_bag
    _embedding_bag_forward_only nll_loss_forward nll_loss2d_forward multi_margin_loss
    multilabel_margin_loss_forward binary_cross_entropy max_unpool2d max_unpool3d multinomial
    bernoulli _assert_async _ctc_loss
""")
BAD_VALUE = (
    r"(?<!Dimension )out of (bounds|range)|invalid max index|between 0 and 1|probability tensor"
    r"|invalid multinomial|Number of elements of source|p_in >= 0|Expected idx >= 0"
)

# The host needs their result, or copies an argument from unpinned memory.
WAITING = _names("""
    _local_scalar_dense equal nonzero masked_select bincount _unique _unique2 unique_dim
    unique_consecutive unique_dim_consecutive repeat_interleave _ctc_loss _linalg_svd _linalg_eigh
    linalg_eig embedding_renorm
""")

INDEXING = _names("index _index_put_impl")  # Their indices may be on the host.
# Besides elementwise kernels, these take a tensor without axes from the host as a number.
TAKING_NUMBERS = _names("""
    fill masked_fill index_fill _index_put_impl where floor_divide _fused_adam _fused_adamw
    _fused_sgd _fused_adagrad _foreach_mul _foreach_div _foreach_add mse_loss isin
""")

WIDE_TYPES = torch.float64, torch.complex128  # Apple's GPUs lack them.
