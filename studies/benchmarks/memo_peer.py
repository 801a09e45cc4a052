"""Goal inference on 8x8 grids with memo doing the planning, compiled and mapped over the worlds."""
# memo reads `Q` as a language of its own, in Python 3.12's syntax, which the project's linters cannot follow.

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from memo import memo

S, A, G = jnp.arange(64), jnp.arange(4), jnp.arange(4)
SWEEPS = 24


@jax.jit
def leads(s: Array, a: Array, s_: Array, successors: Array) -> Array:
    return successors[s, a] == s_


@jax.jit
def going(s: Array, g: Array, goals: Array) -> Array:
    return s != goals[g]


@jax.jit
def best(s: Array, g: Array, q: Array) -> Array:
    return q[s, :, g].max()


@memo
def Q[s: S, a: A, g: G](successors: ..., goals: ..., q: ...):
    agent: knows(s, a)
    agent: given(s_ in S, wpp=leads(s, a, s_, successors))
    return going(s, g, goals) * (E[best(agent.s_, g, q)] - 1)


def solver(beta: float) -> Callable[..., np.ndarray]:
    def one(successors: Array, goals: Array, path: Array) -> Array:
        q = jax.lax.fori_loop(0, SWEEPS, lambda _, q: Q(successors, goals, q), jnp.zeros((64, 4, 4)))
        explains = successors[path[:-1]] == path[1:, None]
        joint = (jax.nn.softmax(beta * q[path[:-1]], 1) * explains[..., None]).sum(1).prod(0)
        return joint / joint.sum()

    compiled = jax.jit(jax.vmap(one))
    return lambda *arrays: np.asarray(compiled(*arrays))
