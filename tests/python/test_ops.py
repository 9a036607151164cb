"""Ops that StableHLO states more generally than the graph does, against JAX's CPU device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_agrees_with_cpu


def whole(*shape: int) -> np.ndarray:
    """Small whole numbers, with ties among them and sums that are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def agrees(function: Callable[..., Any], *arguments: np.ndarray) -> None:
    assert_agrees_with_cpu(lambda: jax.jit(function)(*arguments), 0)


@pytest.mark.parametrize("algorithm", ["RNG_THREE_FRY", "RNG_PHILOX", "RNG_DEFAULT"])
def test_a_seed_gives_the_same_bits(algorithm: str) -> None:
    draw = partial(lax.rng_bit_generator, algorithm=lax.RandomAlgorithm[algorithm])
    shapes = [(), (7,), (3, 4, 6), (3, 5, 5)]
    types = [np.uint8, np.uint16, np.uint32, np.uint64]
    about_to_carry = np.array([9, 8, 2**32 - 3, 2**32 - 1], np.uint32)
    with jax.enable_x64():
        agrees(lambda key: [draw(key, s, t) for s in shapes for t in types], about_to_carry)


def test_the_stateful_generator_moves_on() -> None:
    draw = jax.jit(lambda: lax.rng_uniform(2.0, 3.0, (4000,)))
    first, second = np.asarray(draw()), np.asarray(draw())
    assert 2 <= first.min() < 2.01 and 2.99 < first.max() < 3
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize("groups", [{"feature_group_count": 2}, {"batch_group_count": 2}])
def test_convolution_in_any_layout(groups: dict[str, Any]) -> None:
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=(2, 1),
        padding=[(2, -1), (0, 3)],
        lhs_dilation=(1, 2),
        rhs_dilation=(2, 1),
        dimension_numbers=("WCNH", "IHOW", "HNWC"),
        **groups,
    )
    agrees(convolve, whole(7, 3 * groups.get("feature_group_count", 1), 4, 9), whole(3, 2, 6, 3))


def test_a_reduction_may_branch() -> None:
    def larger(a: jax.Array, b: jax.Array) -> Any:
        return lax.cond(a > b, lambda: a, lambda: b)

    agrees(lambda x: lax.reduce(x, -np.inf, larger, (1,)), whole(4, 37))


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (2, 3), (3, 1), (4, 1)])
def test_a_layer_and_its_pooling_in_nchw(size: int, stride: int) -> None:
    def pool(x: jax.Array, kernel: jax.Array) -> jax.Array:
        y = jax.nn.relu(lax.conv(x, kernel, (2, 1), "SAME"))
        y = lax.reduce_window(y, 0.0, lax.add, (1, 1, 2, 3), (1, 1, 2, 3), "SAME")
        y = lax.reduce_window(
            y, -np.inf, lax.max, (1, 1, size, size), (1, 1, stride, stride), "SAME"
        )
        return jnp.sum(y * whole(*y.shape))

    agrees(jax.value_and_grad(pool, (0, 1)), whole(2, 3, 25, 23), whole(5, 3, 3, 2))


def test_pooling_sends_its_gradient_to_the_first_of_equal_elements() -> None:
    def pooled(x: jax.Array) -> jax.Array:
        largest = lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), [(2, 1), (0, 1)])
        return jnp.sum(largest**2)

    agrees(jax.value_and_grad(pooled), whole(9, 8))


def test_top_k_orders_ties_zeros_and_nans() -> None:
    x = np.concatenate([whole(3, 40), np.tile(np.float32([np.nan, -0.0, np.inf]), (3, 1))], 1)
    agrees(lambda v: [lax.top_k(v, k) for k in (1, 3, 30)], x)


@pytest.mark.parametrize("count", [0, 2, 33])
def test_top_k_of_long_rows(count: int) -> None:
    rows = np.random.default_rng(1).integers(-999, 999, (3, 30001), np.int32)
    rows[1] = np.iinfo(np.int32).min  # As low as what pads the last block.
    rows[2, -1] = 1000
    agrees(lambda x: lax.top_k(x, count), rows)


def test_errors_name_the_line_of_python() -> None:
    call = jax.ffi.ffi_call("mosaic_gpu_v2", jax.ShapeDtypeStruct((), np.float32))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"Pallas.*test_ops\.py:\d+"):
        call(1.0)


def test_a_sink_keeps_its_operand_alive() -> None:
    def sunk(x: jax.Array) -> None:
        lax.dce_sink(jnp.tanh(x), prevent_mlir_dce=True)

    compiled = jax.jit(sunk).lower(1.0).compile()
    assert "tanh" in compiled.as_text()
    compiled(1.0)


def test_approximate_top_k_is_exact() -> None:
    x = np.random.default_rng(0).permutation(600).reshape(200, 3).astype(np.float32)
    values, places = lax.approx_min_k(x, 5, reduction_dimension=0)
    np.testing.assert_array_equal(values, np.sort(x, 0)[:5])
    np.testing.assert_array_equal(places, np.argsort(x, 0)[:5])


def test_cumulative_ops_and_scans_in_both_directions() -> None:
    def running(x: jax.Array, reverse: bool) -> Any:
        steps = lax.scan(lambda total, row: (total + row, total * row), x[0], x, reverse=reverse)
        return steps, lax.cumsum(x, 1, reverse), lax.cummax(x, 0, reverse)

    agrees(lambda x: (running(x, False), running(x, True)), whole(6, 11))


def test_the_branch_for_gradix_comes_before_that_for_the_cpu() -> None:
    def chosen(*names: str) -> Any:
        branches = {name: partial(np.int32, len(name)) for name in names}
        eager = lax.platform_dependent(**branches)
        assert jax.jit(lambda: lax.platform_dependent(**branches))() == eager
        return eager

    assert chosen("cpu", "gradix", "default") == len("gradix")
    assert chosen("cuda", "cpu", "default") == len("cpu")
    assert chosen("cuda", "default") == len("default")


def test_collectives_over_one_device() -> None:
    def share(x: jax.Array) -> jax.Array:
        return jnp.asarray(lax.psum(x, "i") + lax.all_gather(x, "i")[0] + lax.axis_index("i"))

    np.testing.assert_array_equal(jax.pmap(share, "i")(whole(1, 3)), 2 * whole(1, 3))


def gcd(a: Any, b: Any) -> Any:
    return lax.while_loop(lambda s: s[1] != 0, lambda s: (s[1], s[0] % s[1]), (a, b))[0]


@pytest.mark.parametrize("shape", [(3, 7, 5), (1, 2, 1), (0, 2, 4)])
def test_a_reduction_may_loop(shape: tuple[int, ...]) -> None:
    x = (
        6
        * np.random.default_rng(0).integers(1, 4, shape, np.int32)
        * np.int32([[5], [1]] * 4)[: shape[1]]
    )
    result = jax.jit(lambda x: lax.reduce(x, np.int32(0), gcd, (0, 2)))(x)
    np.testing.assert_array_equal(result, np.gcd.reduce(x, (0, 2)))


def test_a_scatter_may_loop() -> None:
    x = np.int32([12, 18, 8, 9])
    at = np.int32([1, 3, 1, 4])
    result = jax.jit(lambda x: x.at[at].apply(lambda e: gcd(e, jnp.int32(12)) + 2))(x)
    np.testing.assert_array_equal(result, [12, 6, 8, 5])


@pytest.mark.parametrize("sizes", [[50, 0, 3, 148], [0, 0, 0, 201], [7, 30, 61, 9]])
def test_a_ragged_product_and_its_gradients(sizes: list[int]) -> None:
    def both_ways(x: Any, w: Any, groups: Any, cotangent: Any) -> Any:
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, groups), x, w)
        return y, pull_back(cotangent)

    agrees(both_ways, whole(201, 13), whole(4, 13, 21), np.array(sizes, np.int32), whole(201, 21))


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_search_for_many_values(side: str) -> None:
    agrees(partial(jnp.searchsorted, side=side), np.sort(whole(777)), whole(1500) * 1.5)


def test_a_pooling_gradient_sums_its_windows_in_row_major_order() -> None:
    def pool(x: jax.Array) -> jax.Array:
        return lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 1), "VALID")

    x, cotangent = np.random.default_rng(0).normal(size=(2, 9, 11)).astype(np.float32)
    agrees(lambda x, cotangent: jax.vjp(pool, x)[1](cotangent[1:, 2:]), x, cotangent)
