# %% [markdown]
# # Debugging a derivation
#
# An autoencoder with tied weights uses W twice:
#
#     h = tanh(XW)        r = hWᵀ − X        L = Σ r² / N
#
# Here are five attempts at ∂L/∂W. Each mends what the last report named.

# %%
import numpy as np

import minigrad as mg

rng = np.random.default_rng(0)
W, X = rng.normal(size=(6, 3)), rng.normal(size=(32, 6))


def loss(W, X):
    h = mg.tanh(X @ W)
    r = h @ W.T - X
    return (r**2).sum() / len(X)


def forward(W, X):
    h = np.tanh(X @ W)
    return h, 2 * (h @ W.T - X)


def first(W, X):
    h, dr = forward(W, X)
    return ((dr @ W * (1 - h**2)).T @ X + h.T @ dr) / len(X)


def second(W, X):  # transposed, but the 1/N is lost on the way
    h, dr = forward(W, X)
    return X.T @ (dr @ W * (1 - h**2)) + dr.T @ h


def third(W, X):  # divided by N, but rewritten in haste
    h, dr = forward(W, X)
    return (X.T @ (dr @ W) + dr.T @ h) / len(X)


def fourth(W, X):  # with the slope of tanh, but only one use of W
    h, dr = forward(W, X)
    return X.T @ (dr @ W * (1 - h**2)) / len(X)


def fifth(W, X):
    h, dr = forward(W, X)
    return (X.T @ (dr @ W * (1 - h**2)) + dr.T @ h) / len(X)


# %%
reports = [
    mg.check_gradient(loss, attempt, W, X) for attempt in (first, second, third, fourth, fifth)
]
print(*reports, sep="\n\n")
