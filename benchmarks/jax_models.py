"""The same models in JAX, with the whole step under jax.jit."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from timing import Step
from workloads import RATE, Work, char_transformer

jax.config.update("jax_cpu_enable_async_dispatch", False)  # quicker for a step that is waited for


def mlp(params: list[Any], x: Any) -> Any:
    for k in range(0, len(params), 2):
        x = (jax.nn.relu(x) if k else x) @ params[k] + params[k + 1]
    return x


def cnn(params: list[Any], x: Any) -> Any:
    x = x.transpose(0, 2, 3, 1)  # channels last, which XLA prefers on a CPU
    for w, b in (params[:2], params[2:4]):
        layout = ("NHWC", "WHIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layout) + b
        n, side, _, channels = x.shape
        x = jax.nn.relu(x.reshape(n, side // 2, 2, side // 2, 2, channels).max((2, 4)))
    return mlp(params[4:], x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def transformer(params: list[Any], tokens: Any) -> Any:
    def norm(x: Any, w: Any, b: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w + b

    x = (params[0].T[tokens] + params[1].T).reshape(tokens.size, -1)
    for at in range(2, len(params) - 4, 16):
        p = params[at : at + 16]
        normed, split = norm(x, *p[:2]), (*tokens.shape, char_transformer.HEADS, -1)
        q, k, v = (mlp(p[i : i + 2], normed).reshape(split) for i in (2, 4, 6))
        x += mlp(p[8:10], jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x += mlp(p[12:], norm(x, *p[10:12]))
    return mlp(params[-2:], norm(x, *params[-4:-2]))


def sgd(params: list[Any], grads: list[Any], state: Any) -> Any:
    return [p - RATE * g for p, g in zip(params, grads, strict=True)], state


def adamw(params: list[Any], grads: list[Any], state: Any) -> Any:
    t = state[0] + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[1], grads)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state[2], grads)

    def moved(p: Any, m: Any, v: Any) -> Any:
        return p - 1e-3 * (0.01 * p + m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8))

    return jax.tree.map(moved, params, mean, square), (t, mean, square)


def training_step(work: Work) -> Step:
    model = {"mlp": mlp, "cnn": cnn, "transformer": transformer}[work.kind]
    params, state, update = [jnp.array(w.T) for w in work.weights.values()], (), sgd
    if work.kind == "transformer":
        averages = ([jnp.zeros_like(p) for p in params] for _ in range(2))
        state, update = (jnp.float32(0), *averages), adamw

    def objective(params: list[Any], x: Any, labels: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(model(params, x)), labels[:, None], 1).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def jitted(params: list[Any], state: Any, x: Any, labels: Any) -> Any:
        loss, grads = jax.value_and_grad(objective)(params, x, labels)
        return loss, *update(params, grads, state)

    x, labels = jnp.array(work.x), jnp.array(work.labels)

    def step() -> Any:
        nonlocal params, state
        loss, params, state = jitted(params, state, x, labels)
        return loss.block_until_ready()

    return step
