"""Goal inference on 8x8 grids with memo doing the planning, compiled and mapped over the worlds."""
# memo reads `Q` as a language of its own, in Python 3.12's syntax, which the project's linters cannot follow.

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from memo import memo

S, A, G = jnp.arange(64), jnp.arange(4), jnp.arange(4)


@jax.jit
def leads(s: Array, a: Array, s_: Array, successors: Array) -> Array:
    return successors[s, a] == s_


@jax.jit
def going(s: Array, g: Array, goals: Array) -> Array:
    return s != goals[g]


@jax.jit
def value(s: Array, g: Array, values: Array) -> Array:
    return values[s, g]


@jax.jit
def value_after(s: Array, a: Array, g: Array, successors: Array, values: Array) -> Array:
    return values[successors[s, a], g]


@memo
def Q[s: S, a: A, g: G](successors: ..., goals: ..., values: ...):
    agent: knows(s, a)
    agent: given(s_ in S, wpp=leads(s, a, s_, successors))
    return going(s, g, goals) * (E[value(agent.s_, g, values)] - 1)


# With no random variable left, memo only fills an array here, and this is a JAX script in all but name.
@memo
def Q_by_lookup[s: S, a: A, g: G](successors: ..., goals: ..., values: ...):
    return going(s, g, goals) * (value_after(s, a, g, successors, values) - 1)


def solver(beta: float, lookup: bool) -> Callable[..., np.ndarray]:
    backup = Q_by_lookup if lookup else Q

    def one(successors: Array, goals: Array, path: Array) -> Array:
        def sweep(pair: tuple[Array, Array]) -> tuple[Array, Array]:
            return backup(successors, goals, pair[0].max(1)), pair[0]

        def unsettled(pair: tuple[Array, Array]) -> Array:  # along the path, which is all that is needed
            return (pair[0][path] != pair[1][path]).any()

        q, _ = jax.lax.while_loop(unsettled, sweep, (jnp.zeros((64, 4, 4)), jnp.ones((64, 4, 4))))
        explains = successors[path[:-1]] == path[1:, None]
        joint = (jax.nn.softmax(beta * q[path[:-1]], 1) * explains[..., None]).sum(1).prod(0)
        return joint / joint.sum()

    compiled = jax.jit(jax.vmap(one))
    return lambda *arrays: np.asarray(compiled(*arrays))
