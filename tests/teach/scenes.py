"""Small computations to explain. Each returns its explanation and its variables."""

import minigrad as mg
import minigrad.nn.functional as F

HOSTILE = '</script><img src=x onerror="window.hacked=1">\\N &lt; $_{%#^~}\'\n'


def neuron():
    x, p = mg.tensor([1, 2, 3]), mg.tensor(1.0)
    w = mg.tensor([0.1, -0.2, 0.3], requires_grad=True)
    y = x @ w
    q = mg.sigmoid(y)
    L = -p * mg.log(q) - (1 - p) * mg.log(1 - q)
    return mg.explain(L), locals()


def shared():
    x = mg.tensor(3.0, requires_grad=True)
    h = x * x
    a = 2 * h
    L = a * h + h
    return mg.explain(L), locals()


def network():
    X, labels = mg.randn(32, 4), mg.randint(3, (32,))
    W1, W2, W3 = (mg.randn(shape, requires_grad=True) for shape in [(4, 8), (8, 8), (8, 3)])
    b1, b2, b3 = (mg.zeros(n, requires_grad=True) for n in (8, 8, 3))
    h1 = mg.tanh(X @ W1 + b1)
    h2 = mg.relu(h1 @ W2 + b2)
    z = h2 @ W3 + b3
    L = F.cross_entropy(z, labels)
    return mg.explain(L), locals()


def long_loop(steps=2000, limit=60):
    w, h = mg.tensor(1.0001, requires_grad=True), mg.tensor(0.5)
    for _ in range(steps):
        h = h * w
    return mg.explain(h, limit=limit), locals()


def named(name):
    w = mg.tensor([0.5, 2.0], requires_grad=True, name=name)
    L = (mg.sin(w * w[0]) ** 2).sum().named(name + "2")
    return mg.explain(L), locals()
