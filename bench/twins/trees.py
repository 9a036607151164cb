"""Trees of tensors, whose leaves are in JAX's order."""

from collections.abc import Callable

from suite.program import Array, Tree


def leaves(tree: Tree) -> list[Array]:
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def map_tree(function: Callable[[Array], Array], tree: Tree) -> Tree:
    if isinstance(tree, dict):
        return {key: map_tree(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_tree(function, branch) for branch in tree]
    return function(tree)
