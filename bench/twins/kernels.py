"""Single operations, and factorizations."""

import torch
from suite.program import Array, Tree
from torch.nn import functional

from twins import twin
from twins.layers import layer_norm
from twins.trees import leaves


@twin
def product(a: Array, b: Array, **_: int) -> Array:
    return a @ b


@twin
def linear_bf16(x: Array, w: Array, b: Array, **_: int) -> Array:
    return functional.linear(x, w, b).relu_()


@twin
def batched_products(a: Array, b: Array, **_: int) -> Array:
    return a @ b @ a.mT


@twin
def softmax(x: Array, **_: int) -> Array:
    return x.softmax(-1)


@twin
def layer_norm_gradient(p: Tree, x: Array, cotangent: Array, **_: int) -> Tree:
    inputs = [leaf.requires_grad_() for leaf in leaves([p, x])]
    y = layer_norm(p, x)
    return y, torch.autograd.grad(y, inputs, cotangent)


@twin
def reduce_axes(x: Array, **_: int) -> Tree:
    return x.sum((0, 2)), x.amax(-1), x.var(1, correction=0), x.abs().mean()


@twin
def arg_extremes(x: Array, **_: int) -> Tree:
    return x.argmax(1), x.argmin(0), (x > 3).any(1)


@twin
def transpose(x: Array, **_: int) -> Array:
    return x.T.contiguous()


@twin
def permute_images(x: Array, **_: int) -> Tree:
    enlarged = x.unflatten(-1, (2, 2, -1)).swapaxes(2, 3)
    return x.movedim(-1, 1).contiguous(), enlarged.reshape(
        len(x), 2 * x.shape[1], 2 * x.shape[2], -1
    )


@twin
def sort(x: Array, **_: int) -> Array:
    return x.sort().values


@twin
def argsort_rows(x: Array, **_: int) -> Array:
    return x.argsort(stable=True)


@twin
def top_k(x: Array, k: int, **_: int) -> Tree:
    return x.topk(k)


@twin
def summed_area(x: Array, **_: int) -> Array:
    return x.cumsum(0).cumsum_(1)


@twin
def running_count(x: Array, **_: int) -> Array:
    return (x > 0).cumsum(0, dtype=torch.int32)


@twin
def gather(table: Array, chosen: Array, columns: Array, **_: int) -> Tree:
    return table.index_select(0, chosen), table.gather(1, columns)


@twin
def scatter(values: Array, groups: Array, rows: int, width: int, **_: int) -> Array:
    totals = torch.zeros(rows, width).index_add_(0, groups, values)
    return totals / groups.bincount(minlength=rows).clamp(min=1)[:, None]


@twin
def gp_likelihood(p: Tree, x: Array, y: Array, **_: int) -> Tree:
    parameters = [leaf.requires_grad_() for leaf in leaves(p)]
    x = x / p["lengths"].exp()
    kernel = torch.exp(p["height"] - 0.5 * (x[:, None] - x).square().sum(-1))
    factor = torch.linalg.cholesky(kernel + p["noise"].exp() * torch.eye(len(x), dtype=x.dtype))
    loss = 0.5 * y @ torch.cholesky_solve(y[:, None], factor)[:, 0] + factor.diag().log().sum()
    return loss, torch.autograd.grad(loss, parameters)


@twin
def gp_posterior(x: Array, y: Array, at: Array, **_: int) -> Tree:
    def gram(a: Array, b: Array) -> Array:
        r = 3**0.5 * torch.cdist(a, b)
        return (1 + r) * torch.exp(-r)

    factor = torch.linalg.cholesky(gram(x, x) + 0.3 * torch.eye(len(x)))
    across = torch.linalg.solve_triangular(factor, gram(x, at), upper=False)
    whitened = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
    return across.T @ whitened[:, 0], 1 - across.square().sum(0)
