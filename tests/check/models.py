"""Eight models, each with a gradient by hand in which any one mistake can be switched on.

`slip(name, right, wrong)` gives `right`, unless that mistake is on. A mistake's name starts with
the kind that the checker should report.
"""

import numpy as np
from scipy.special import expit, softmax

import minigrad as mg
import minigrad.nn.functional as F

N, D, H, C = 7, 5, 4, 3


def logistic(rng):
    X, p = rng.normal(size=(N, D)), rng.uniform(size=N)

    def f(w, b):
        q = mg.sigmoid(X @ w + b)
        return (-p * q.log() - (1 - p) * (1 - q).log()).mean()

    def by_hand(slip, w, b):
        q = expit(X @ w + b)
        other = slip("missing-path", (1 - p) / (1 - q), 0)
        dq = -p / q + slip("sign in a sum", other, -other)
        dy = dq * slip("missing-factor", q * (1 - q), 1) / slip("scale", N, 1)
        dy = slip("sign", dy, -dy)
        return X.T @ dy, slip("unsummed", dy.sum(), dy)

    return f, by_hand, (rng.normal(size=D), rng.normal())


def softmax_regression(rng):
    X, p = rng.normal(size=(N, D)), np.eye(C)[rng.integers(0, C, N)]

    def f(W, b):
        return -(p * (X @ W + b).softmax(1).log()).sum() / N + 0.05 * (W**2).sum()

    def by_hand(slip, W, b):
        q = softmax(X @ W + b, 1)
        dz = slip("missing-factor", q - p, -p / q) / slip("scale of a term", N, 1)
        dz = slip("wrong-slope", dz, -p * (1 - q) / N)
        dW = X.T @ slip("sign in a sum", dz, -dz) + slip("missing-path", 0.1 * W, 0)
        return slip("transpose", dW, dW.T), slip("unsummed", dz.sum(0), dz)

    return f, by_hand, (rng.normal(size=(D, C)), rng.normal(size=C))


def ridge(rng):
    X, Y, strength = rng.normal(size=(N, D)), rng.normal(size=(N, C)), rng.uniform(0.1, 1)

    def f(W, b):
        return ((X @ W + b - Y) ** 2).sum() / N + strength * (W * W).sum()

    def by_hand(slip, W, b):
        dr = slip("missing-factor", 2 * (X @ W + b - Y), np.ones((N, C))) / N
        penalty = slip("missing-path", 2 * strength * W, 0)
        dW = X.T @ dr + slip("sign in a sum", penalty, -penalty)
        dW = slip("sign", 1, -1) * slip("scale", 1, 0.5) * dW
        return slip("transpose", dW, dW.T), slip("unsummed", dr.sum(0), dr)

    return f, by_hand, (rng.normal(size=(D, C)), rng.normal(size=C))


def two_layers(rng):
    X, labels = rng.normal(size=(N, D)), rng.integers(0, C, N)

    def f(W1, b1, W2):
        return F.cross_entropy((X @ W1 + b1).tanh() @ W2, labels)

    def by_hand(slip, W1, b1, W2):
        h = np.tanh(X @ W1 + b1)
        dz = (softmax(h @ W2, 1) - np.eye(C)[labels]) / slip("scale", N, 1) * slip("sign", 1, -1)
        slope = slip("wrong-slope", 1 - h**2, 1 - np.tanh(h) ** 2)
        da = dz @ W2.T * slip("missing-factor", slope, 1)
        return X.T @ da, slip("unsummed", da.sum(0), da), slip("transpose", h.T @ dz, dz.T @ h)

    return f, by_hand, (rng.normal(size=(D, H)), rng.normal(size=H), rng.normal(size=(H, C)))


def tied_weights(rng):
    X = rng.normal(size=(N, D))

    def f(W, b):
        return (((X @ W + b).sigmoid() @ W.T - X) ** 2).mean()

    def by_hand(slip, W, b):
        h = expit(X @ W + b)
        dr = 2 * (h @ W.T - X) / slip("scale", N * D, N) * slip("sign", 1, -1)
        da = dr @ W * slip("missing-factor", h * (1 - h), 1)
        dW = slip("missing-path in the encoder", X.T @ da, 0) + slip("missing-path", dr.T @ h, 0)
        return slip("transpose", dW, dW.T), slip("unsummed", da.sum(0), da)

    return f, by_hand, (rng.normal(size=(D, H)), rng.normal(size=H))


def layer_norm(rng):
    G = rng.normal(size=(N, D))

    def f(x, gain):
        centred = x - x.mean(1, keepdim=True)
        spread = ((centred**2).mean(1, keepdim=True) + 1e-5).sqrt()
        return (centred / spread * gain * G).sum()

    def by_hand(slip, x, gain):
        spread = np.sqrt(x.var(1, keepdims=True) + 1e-5)
        unit = (x - x.mean(1, keepdims=True)) / spread
        du = G * slip("missing-factor", gain, 1)
        through_spread = slip("missing-path", unit * (du * unit).mean(1, keepdims=True), 0)
        dc = (du - slip("sign in a sum", 1, -1) * through_spread) / spread
        dx = dc - slip("missing-path through the mean", dc.mean(1, keepdims=True), 0)
        dx = dx * slip("sign", 1, -1) / slip("scale", 1, D)
        return slip("transpose", dx, dx.T), slip("unsummed", (G * unit).sum(0), G * unit)

    return f, by_hand, (rng.normal(size=(N, D)), rng.normal(size=D))


def attention(rng):
    (Wq, Wk, Wv), G = rng.normal(size=(3, D, H)) / 2, rng.normal(size=(N, H))

    def f(X, bias):
        scores = (X @ Wq) @ (X @ Wk).T / H**0.5 + bias
        return (scores.softmax(1) @ (X @ Wv) * G).sum()

    def by_hand(slip, X, bias):
        Q, K, V = X @ Wq, X @ Wk, X @ Wv
        A = softmax(Q @ K.T / H**0.5 + bias, 1)
        dA = G @ V.T
        dS = slip("missing-factor", A * (dA - (dA * A).sum(1, keepdims=True)), dA)
        dQK = slip("wrong-slope", dS, dA * A * (1 - A)) / slip("scale of a term", H**0.5, 1)
        dV = slip("transpose inside", A.T, A) @ G
        dX = dQK @ K @ Wq.T + slip("missing-path", dQK.T @ Q @ Wk.T, 0) + dV @ Wv.T
        dX = dX * slip("sign", 1, -1) * slip("scale", 1, 2)
        return slip("transpose", dX, dX.T), slip("unsummed", dS.sum(0), dS)

    return f, by_hand, (rng.normal(size=(N, D)), rng.normal(size=N))


def recurrent_cell(rng):
    xs, ys, start = rng.normal(size=(4, N, H)), rng.normal(size=(4, N, H)), rng.normal(size=(N, H))

    def f(W, b):
        h, loss = start, 0
        for x, y in zip(xs, ys, strict=True):
            h = (h @ W + x + b).tanh()
            loss = loss + ((h - y) ** 2).sum() / 2
        return loss

    def by_hand(slip, W, b):
        hs, dW, db, later = [start], 0, 0, 0
        for x in xs:
            hs.append(np.tanh(hs[-1] @ W + x + b))
        for t in (3, 2, 1, 0):
            dh = (hs[t + 1] - ys[t]) + slip("missing-path", later, 0)
            da = dh * slip("missing-factor", 1 - hs[t + 1] ** 2, 1)
            dW, db = dW + hs[t].T @ da, db + slip("unsummed", da.sum(0), da)
            later = da @ slip("transpose inside", W.T, W) * slip("sign in a sum", 1, -1)
        return slip("transpose", dW, dW.T) * slip("sign", 1, -1) * slip("scale", 1, 2), db

    return f, by_hand, (rng.normal(size=(H, H)) / 2, rng.normal(size=H))


MODELS = [
    logistic, softmax_regression, ridge, two_layers, tied_weights, layer_norm, attention,
    recurrent_cell,
]  # fmt: skip


def check(model, seed, mistake=None):
    """The report at one random point, and the names of all the model's mistakes."""
    f, by_hand, point = model(np.random.default_rng(seed))
    names = {}

    def slip(name, right, wrong):
        names[name] = None
        return wrong if name == mistake else right

    report = mg.check_gradient(
        f, lambda *x: by_hand(slip, *x), *point, edits=False, argnums=range(len(point))
    )
    return report, list(names)
