"""Single operations."""

import jax
import jax.numpy as jnp
import numpy as np

from suite.layers import layer_norm, norm_parameters
from suite.program import Array, Case, Inputs, Tree, program

# One rounding of the result, either way.
BFLOAT16 = 2**-7


@program("kernels", "products", small=dict(m=50, k=70, n=90), large=dict(m=1500, k=1100, n=1300))
def product(m: int, k: int, n: int) -> Case:
    draw = Inputs()
    return Case(jnp.matmul, (draw.normal(m, k), draw.normal(k, n)))


@program("kernels", "products", small=dict(m=7, k=200, n=300), large=dict(m=900, k=2000, n=1400))
def linear_bf16(m: int, k: int, n: int) -> Case:
    draw = Inputs(jnp.bfloat16)
    arguments = draw.normal(m, k), draw.normal(n, k), draw.normal(n)
    return Case(lambda x, w, b: jax.nn.relu(x @ w.T + b), arguments, 2 * BFLOAT16)


@program("kernels", "products", small=dict(batch=200, size=3), large=dict(batch=9000, size=14))
def batched_products(batch: int, size: int) -> Case:
    draw = Inputs()
    arguments = draw.normal(batch, size, size), draw.normal(batch, size, size)
    return Case(lambda a, b: jnp.einsum("bij,bjk,blk->bil", a, b, a), arguments)


@program(
    "kernels", "softmax and norms", small=dict(shape=(30, 100)), large=dict(shape=(3000, 1999))
)
def softmax(shape: tuple[int, ...]) -> Case:
    return Case(jax.nn.softmax, (Inputs().normal(*shape, scale=3),))


@program(
    "kernels", "softmax and norms", small=dict(shape=(2, 25, 96)), large=dict(shape=(10, 500, 770))
)
def layer_norm_gradient(shape: tuple[int, ...]) -> Case:
    def both_ways(p: Tree, x: Array, cotangent: Array) -> Tree:
        y, pull_back = jax.vjp(layer_norm, p, x)
        return y, pull_back(cotangent)

    draw = Inputs()
    params = norm_parameters(draw, shape[-1])
    return Case(both_ways, (params, draw.normal(*shape), draw.normal(*shape)))


@program(
    "kernels", "reductions", small=dict(shape=(6, 11, 13, 5)), large=dict(shape=(50, 61, 130, 21))
)
def reduce_axes(shape: tuple[int, ...]) -> Case:
    def summarize(x: Array) -> Tree:
        return x.sum((0, 2)), x.max(-1), x.var(1), jnp.abs(x).mean()

    return Case(summarize, (Inputs().normal(*shape),))


@program("kernels", "reductions", small=dict(shape=(70, 90)), large=dict(shape=(2100, 3001)))
def arg_extremes(shape: tuple[int, ...]) -> Case:
    return Case(lambda x: (x.argmax(1), x.argmin(0), (x > 3).any(1)), (Inputs().normal(*shape),), 0)


@program("kernels", "transposes", small=dict(shape=(75, 110)), large=dict(shape=(2500, 3100)))
def transpose(shape: tuple[int, ...]) -> Case:
    return Case(jnp.transpose, (Inputs().normal(*shape),), 0)


@program(
    "kernels", "transposes", small=dict(shape=(2, 12, 14, 12)), large=dict(shape=(12, 100, 120, 44))
)
def permute_images(shape: tuple[int, ...]) -> Case:
    """Channels first, and channels into pixels."""
    batch, height, width, _ = shape

    def permute(x: Array) -> Tree:
        enlarged = x.reshape(batch, height, width, 2, 2, -1).swapaxes(2, 3)
        return jnp.moveaxis(x, -1, 1), enlarged.reshape(batch, 2 * height, 2 * width, -1)

    return Case(permute, (Inputs().normal(*shape),), 0)


@program("kernels", "sorting", small=dict(count=1000), large=dict(count=600_000))
def sort(count: int) -> Case:
    return Case(jnp.sort, (Inputs().normal(count),), 0)


@program("kernels", "sorting", small=dict(shape=(20, 50)), large=dict(shape=(700, 900)))
def argsort_rows(shape: tuple[int, ...]) -> Case:
    return Case(jnp.argsort, (Inputs().normal(*shape),), 0)


@program(
    "kernels", "sorting", small=dict(shape=(6, 500), k=5), large=dict(shape=(100, 50257), k=40)
)
def top_k(shape: tuple[int, ...], k: int) -> Case:
    return Case(lambda x: jax.lax.top_k(x, k), (Inputs().normal(*shape),), 0)


@program("kernels", "cumsum", small=dict(shape=(30, 170)), large=dict(shape=(1500, 2100)))
def summed_area(shape: tuple[int, ...]) -> Case:
    return Case(lambda x: x.cumsum(0).cumsum(1), (Inputs().uniform(*shape),))


@program("kernels", "cumsum", small=dict(count=3000), large=dict(count=5_000_001))
def running_count(count: int) -> Case:
    return Case(lambda x: jnp.cumsum(x > 0), (Inputs().normal(count),), 0)


@program(
    "kernels",
    "gather and scatter",
    small=dict(rows=200, width=30, count=150),
    large=dict(rows=40000, width=75, count=60000),
)
def gather(rows: int, width: int, count: int) -> Case:
    def look_up(table: Array, chosen: Array, columns: Array) -> Tree:
        return table[chosen], jnp.take_along_axis(table, columns, axis=1)

    draw = Inputs()
    indices = draw.integers(rows, count), draw.integers(width, rows, 9)
    return Case(look_up, (draw.normal(rows, width), *indices), 0)


@program(
    "kernels",
    "gather and scatter",
    small=dict(rows=60, width=10, count=500),
    large=dict(rows=7000, width=35, count=150_000),
)
def scatter(rows: int, width: int, count: int) -> Case:
    def group_means(values: Array, groups: Array) -> Array:
        totals = jnp.zeros((rows, width)).at[groups].add(values)
        return totals / jnp.maximum(jnp.bincount(groups, length=rows), 1)[:, None]

    draw = Inputs()
    return Case(group_means, (draw.normal(count, width), draw.integers(rows, count)))


@program("kernels", "random numbers", small=dict(shape=(30, 70)), large=dict(shape=(1900, 2100)))
def normal_samples(shape: tuple[int, ...]) -> Case:
    return Case(lambda seed: jax.random.normal(jax.random.key(seed), shape), (np.int32(0),))


@program("kernels", "random numbers", small=dict(shape=(25, 120)), large=dict(shape=(3000, 1100)))
def dropout(shape: tuple[int, ...]) -> Case:
    def drop(seed: Array, x: Array) -> Array:
        return jnp.where(jax.random.bernoulli(jax.random.key(seed), 0.9, shape), x / 0.9, 0)

    return Case(drop, (np.int32(0), Inputs().normal(*shape)))
