"""These cases are model-written: student-style NumPy backpropagation, seeded mistakes.

14 programs, with 5 mistakes each. Data only; no coursework was copied.
A mistaken program is source.replace(old, new); "lines" are 1-based lines of that program.
"""

MODELS = [
    {
        "name": "softmax_regression_loops",
        "form": "together",
        "argnums": (0,),
        "source": """\
import numpy as np


def f(W, X, y, reg):
    # W: (D, C), X: (N, D), y: (N,) labels
    loss = 0.0
    dW = np.zeros_like(W)
    num_train = X.shape[0]
    num_classes = W.shape[1]
    for i in range(num_train):
        scores = X[i].dot(W)
        scores -= np.max(scores)  # numeric stability
        exp_scores = np.exp(scores)
        p = exp_scores / np.sum(exp_scores)
        loss += -np.log(p[y[i]])
        for j in range(num_classes):
            if j == y[i]:
                dW[:, j] += (p[j] - 1) * X[i]
            else:
                dW[:, j] += p[j] * X[i]
    loss /= num_train
    loss += reg * np.sum(W * W)
    dW /= num_train
    dW += 2 * reg * W
    return loss, dW


def make_args():
    rng = np.random.default_rng(101)
    W = 0.5 * rng.standard_normal((5, 4))
    X = rng.standard_normal((6, 5))
    return W, X, rng.integers(0, 4, size=6), 0.1
""",
        "mistakes": [
            {
                "kind": "wrong value",
                "description": (
                    "The other classes use the unnormalised exponentials, not the probabilities."
                ),
                "old": "+= p[j] * X[i]",
                "new": "+= exp_scores[j] * X[i]",
                "lines": [20],
            },
            {
                "kind": "wrong index",
                "description": (
                    "The other classes are weighted by the probability of the correct class."
                ),
                "old": "dW[:, j] += p[j] *",
                "new": "dW[:, j] += p[y[i]] *",
                "lines": [20],
            },
            {
                "kind": "missing factor",
                "description": "The gradient is never averaged over the examples.",
                "old": "    dW /= num_train\n",
                "new": "",
                "lines": [22, 23],
            },
            {
                "kind": "wrong order",
                "description": (
                    "The regulariser is added before the averaging, so it is divided by N too."
                ),
                "old": "    dW /= num_train\n    dW += 2 * reg * W\n",
                "new": "    dW += 2 * reg * W\n    dW /= num_train\n",
                "lines": [23, 24],
            },
            {
                "kind": "sign",
                "description": "The correct class uses 1 - p in place of p - 1.",
                "old": "(p[j] - 1)",
                "new": "(1 - p[j])",
                "lines": [18],
            },
        ],
    },
    {
        "name": "svm_vectorised",
        "form": "together",
        "argnums": (0, 1),
        "source": """\
import numpy as np


def f(W, b, X, y, lam):
    N = len(y)
    rows = np.arange(N)
    scores = X.dot(W) + b
    correct = scores[rows, y].reshape(-1, 1)
    margins = np.maximum(0, scores - correct + 1.0)
    margins[rows, y] = 0
    loss = margins.sum() / N + 0.5 * lam * np.sum(W ** 2)

    # every violated margin pushes its class up and the true class down
    binary = np.zeros(margins.shape)
    binary[margins > 0] = 1
    count = binary.sum(axis=1)
    binary[rows, y] = -count
    dW = X.T.dot(binary) / N
    dW += lam * W
    db = binary.mean(axis=0)
    return loss, (dW, db)


def make_args():
    rng = np.random.default_rng(102)
    W = 0.6 * rng.standard_normal((4, 5))
    b = 0.3 * rng.standard_normal(5)
    X = rng.standard_normal((5, 4))
    return W, b, X, np.array([2, 0, 4, 2, 1]), 0.05
""",
        "mistakes": [
            {
                "kind": "wrong mask",
                "description": (
                    "The mask uses >= on margins already clipped at zero, so every class counts."
                ),
                "old": "margins > 0",
                "new": "margins >= 0",
                "lines": [15],
            },
            {
                "kind": "wrong axis",
                "description": "Violations are counted per class instead of per example.",
                "old": "binary.sum(axis=1)",
                "new": "binary.sum(axis=0)",
                "lines": [16],
            },
            {
                "kind": "wrong formula",
                "description": "The true class gets -1 whatever the number of violated margins.",
                "old": "    count = binary.sum(axis=1)\n    binary[rows, y] = -count",
                "new": "    binary[rows, y] = -1",
                "lines": [16],
            },
            {
                "kind": "extra factor",
                "description": (
                    "The penalty's gradient has a factor 2 although the loss has a half."
                ),
                "old": "dW += lam * W",
                "new": "dW += 2 * lam * W",
                "lines": [19],
            },
            {
                "kind": "wrong value",
                "description": (
                    "The bias gradient averages the margins instead of the score gradients."
                ),
                "old": "binary.mean(axis=0)",
                "new": "margins.mean(axis=0)",
                "lines": [20],
            },
        ],
    },
    {
        "name": "two_layer_sigmoid",
        "form": "pair",
        "argnums": (0, 1, 2, 3),
        "source": """\
import numpy as np


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def sigmoid_grad(s):
    # s is the OUTPUT of the sigmoid
    return s * (1 - s)


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def f(W1, b1, W2, b2, data, labels):
    h = sigmoid(np.dot(data, W1) + b1)
    y_hat = softmax(np.dot(h, W2) + b2)
    return -np.sum(labels * np.log(y_hat))


def by_hand(W1, b1, W2, b2, data, labels):
    z1 = np.dot(data, W1) + b1
    a1 = sigmoid(z1)
    z2 = np.dot(a1, W2) + b2
    a2 = softmax(z2)

    delta3 = a2 - labels
    gradW2 = np.dot(a1.T, delta3)
    gradb2 = np.sum(delta3, axis=0)
    delta2 = np.dot(delta3, W2.T)
    delta1 = delta2 * sigmoid_grad(a1)
    gradW1 = np.dot(data.T, delta1)
    gradb1 = np.sum(delta1, axis=0)
    return gradW1, gradb1, gradW2, gradb2


def make_args():
    rng = np.random.default_rng(103)
    data = rng.standard_normal((6, 5))
    labels = np.eye(4)[rng.integers(0, 4, 6)]
    W1, b1 = rng.standard_normal((5, 4)), rng.standard_normal(4)
    W2, b2 = rng.standard_normal((4, 4)), rng.standard_normal(4)
    return W1, b1, W2, b2, data, labels
""",
        "mistakes": [
            {
                "kind": "wrong cached value",
                "description": "The helper that expects the sigmoid's output is given its input.",
                "old": "sigmoid_grad(a1)",
                "new": "sigmoid_grad(z1)",
                "lines": [34],
            },
            {
                "kind": "missing transpose",
                "description": "The error goes back through the square W2 without a transpose.",
                "old": "W2.T",
                "new": "W2",
                "lines": [33],
            },
            {
                "kind": "wrong value",
                "description": (
                    "The first bias sums the error from before the sigmoid's derivative."
                ),
                "old": "np.sum(delta1,",
                "new": "np.sum(delta2,",
                "lines": [36],
            },
            {
                "kind": "extra factor",
                "description": "The output error is multiplied again by an activation derivative.",
                "old": "delta3 = a2 - labels",
                "new": "delta3 = (a2 - labels) * a2 * (1 - a2)",
                "lines": [30],
            },
            {
                "kind": "mean for sum",
                "description": "The output bias is averaged although the loss is a sum.",
                "old": "np.sum(delta3,",
                "new": "np.mean(delta3,",
                "lines": [32],
            },
        ],
    },
    {
        "name": "three_layer_relu",
        "form": "together",
        "argnums": (0, 1, 2, 3, 4, 5),
        "source": """\
import numpy as np


def f(W1, b1, W2, b2, W3, b3, X, y, reg):
    n = X.shape[0]
    # ---- forward ----
    h1 = np.maximum(0, X.dot(W1) + b1)
    h2 = np.maximum(0, h1.dot(W2) + b2)
    logits = h2.dot(W3) + b3
    shifted = logits - logits.max(axis=1, keepdims=True)
    probs = np.exp(shifted)
    probs /= probs.sum(axis=1, keepdims=True)
    data_loss = -np.log(probs[range(n), y]).mean()
    reg_loss = 0.5 * reg * (np.sum(W1 * W1) + np.sum(W2 * W2) + np.sum(W3 * W3))
    loss = data_loss + reg_loss

    # ---- backward ----
    grads = {}
    dlogits = probs.copy()
    dlogits[range(n), y] -= 1
    dlogits /= n
    grads['dW3'] = h2.T.dot(dlogits) + reg * W3
    grads['db3'] = dlogits.sum(axis=0)
    dh2 = dlogits.dot(W3.T)
    dh2[h2 <= 0] = 0
    grads['dW2'] = h1.T.dot(dh2) + reg * W2
    grads['db2'] = dh2.sum(axis=0)
    dh1 = dh2.dot(W2.T)
    dh1[h1 <= 0] = 0
    grads['dW1'] = X.T.dot(dh1) + reg * W1
    grads['db1'] = dh1.sum(axis=0)
    return loss, grads


def make_args():
    rng = np.random.default_rng(104)
    params = []
    for fan_in, fan_out in [(4, 5), (5, 5), (5, 3)]:
        params.append(rng.normal(0, 0.7, (fan_in, fan_out)))
        params.append(rng.normal(0, 0.3, fan_out))
    X = rng.normal(size=(7, 4))
    y = rng.integers(3, size=7)
    return (*params, X, y, 0.05)
""",
        "mistakes": [
            {
                "kind": "missing mask",
                "description": "The second ReLU is skipped on the way back.",
                "old": "    dh2[h2 <= 0] = 0\n",
                "new": "",
                "lines": [24, 25],
            },
            {
                "kind": "wrong mask",
                "description": (
                    "The first ReLU's mask tests the gradient instead of the activation."
                ),
                "old": "dh1[h1 <= 0]",
                "new": "dh1[dh1 <= 0]",
                "lines": [29],
            },
            {
                "kind": "wrong index",
                "description": (
                    "A slice replaces the row indices, so whole columns have 1 subtracted."
                ),
                "old": "dlogits[range(n), y]",
                "new": "dlogits[:, y]",
                "lines": [20],
            },
            {
                "kind": "missing term",
                "description": "The middle weights' gradient lacks its regularisation term.",
                "old": "h1.T.dot(dh2) + reg * W2",
                "new": "h1.T.dot(dh2)",
                "lines": [26],
            },
            {
                "kind": "wrong cached value",
                "description": (
                    "The middle weights' gradient uses the layer's output, not its input."
                ),
                "old": "h1.T.dot(dh2)",
                "new": "h2.T.dot(dh2)",
                "lines": [26],
            },
        ],
    },
    {
        "name": "batch_norm",
        "form": "layer",
        "argnums": (0, 1, 2),
        "source": """\
import numpy as np


def forward(x, gamma, beta):
    eps = 1e-5
    sample_mean = x.mean(axis=0)
    sample_var = x.var(axis=0)
    x_hat = (x - sample_mean) / np.sqrt(sample_var + eps)
    out = gamma * x_hat + beta
    cache = (x, x_hat, sample_mean, sample_var, gamma, eps)
    return out, cache


def backward(dout, cache):
    x, x_hat, mu, var, gamma, eps = cache
    N, D = dout.shape
    dbeta = np.sum(dout, axis=0)
    dgamma = np.sum(dout * x_hat, axis=0)

    # chain rule, as in the paper
    dx_hat = dout * gamma
    dvar = np.sum(dx_hat * (x - mu), axis=0) * -0.5 * (var + eps) ** -1.5
    dmu = np.sum(-dx_hat / np.sqrt(var + eps), axis=0)
    dmu += dvar * np.mean(-2.0 * (x - mu), axis=0)
    dx = dx_hat / np.sqrt(var + eps)
    dx += dvar * 2.0 * (x - mu) / N
    dx += dmu / N
    return dx, dgamma, dbeta


def make_args():
    rng = np.random.default_rng(105)
    x = 2.0 * rng.standard_normal((6, 4)) + 1.5
    return x, rng.uniform(0.5, 2.0, 4), rng.standard_normal(4)
""",
        "mistakes": [
            {
                "kind": "statistic as constant",
                "description": (
                    "The batch mean is treated as a constant: its path never reaches dx."
                ),
                "old": "    dx += dmu / N\n",
                "new": "",
                "lines": [26, 27],
            },
            {
                "kind": "wrong derivative",
                "description": "The power rule leaves the exponent at -0.5.",
                "old": "** -1.5",
                "new": "** -0.5",
                "lines": [22],
            },
            {
                "kind": "wrong cached value",
                "description": (
                    "The scale's gradient uses the raw input instead of the normalised one."
                ),
                "old": "dout * x_hat",
                "new": "dout * x",
                "lines": [18],
            },
            {
                "kind": "overwrite",
                "description": "The variance's contribution overwrites the mean's gradient.",
                "old": "dmu += dvar",
                "new": "dmu = dvar",
                "lines": [24],
            },
            {
                "kind": "wrong factor",
                "description": (
                    "The variance path divides by N - 1 although the variance is the biased one."
                ),
                "old": "(x - mu) / N",
                "new": "(x - mu) / (N - 1)",
                "lines": [26],
            },
        ],
    },
    {
        "name": "layer_norm",
        "form": "object",
        "argnums": (0, 1, 2),
        "source": """\
import numpy as np


class Layer:
    def __init__(self):
        self.eps = 1e-5

    def forward(self, x, gain, bias):
        self.gain = gain
        self.centered = x - np.mean(x, axis=-1, keepdims=True)
        self.var = np.mean(self.centered ** 2, axis=-1, keepdims=True)
        self.std = np.sqrt(self.var + self.eps)
        self.normed = self.centered / self.std
        return self.normed * gain + bias

    def backward(self, dout):
        n_rows, n_feat = dout.shape
        d_gain = (dout * self.normed).sum(0)
        d_bias = dout.sum(0)
        g = dout * self.gain
        # compact formula: direct path, mean path, variance path
        s1 = g.sum(axis=1, keepdims=True)
        s2 = (g * self.normed).sum(axis=1, keepdims=True)
        d_x = g - (s1 + self.normed * s2) / n_feat
        d_x = d_x / self.std
        return d_x, d_gain, d_bias


def make_args():
    rng = np.random.default_rng(106)
    return rng.normal(0.5, 1.7, (4, 6)), rng.normal(1, 0.4, 6), rng.normal(size=6)
""",
        "mistakes": [
            {
                "kind": "wrong axis",
                "description": "Both sums run over the batch, as in batch norm.",
                "old": (
                    "s1 = g.sum(axis=1, keepdims=True)\n        s2 = (g * self.normed).sum(axis=1,"
                ),
                "new": (
                    "s1 = g.sum(axis=0, keepdims=True)\n        s2 = (g * self.normed).sum(axis=0,"
                ),
                "lines": [22, 23],
            },
            {
                "kind": "wrong count",
                "description": (
                    "The sums are divided by the batch size instead of the number of features."
                ),
                "old": "/ n_feat",
                "new": "/ n_rows",
                "lines": [24],
            },
            {
                "kind": "statistic as constant",
                "description": "The variance is treated as a constant.",
                "old": (
                    "        s2 = (g * self.normed).sum(axis=1, keepdims=True)\n"
                    "        d_x = g - (s1 + self.normed * s2) / n_feat"
                ),
                "new": "        d_x = g - s1 / n_feat",
                "lines": [23],
            },
            {
                "kind": "wrong cached value",
                "description": (
                    "The result is divided by the variance instead of the standard deviation."
                ),
                "old": "d_x / self.std",
                "new": "d_x / self.var",
                "lines": [25],
            },
            {
                "kind": "missing factor",
                "description": "The direct path uses the upstream gradient without the gain.",
                "old": "d_x = g - (",
                "new": "d_x = dout - (",
                "lines": [24],
            },
        ],
    },
    {
        "name": "rnn_language_model",
        "form": "pair",
        "argnums": (0, 1, 2, 3),
        "source": """\
import numpy as np


def run(U, W, V, b, tokens, targets):
    T = len(tokens)
    s = np.zeros((T + 1, W.shape[0]))  # s[0] is the initial state
    o = np.zeros((T, V.shape[0]))
    for t in range(T):
        s[t + 1] = np.tanh(U[:, tokens[t]] + W.dot(s[t]) + b)
        e = np.exp(V.dot(s[t + 1]))
        o[t] = e / e.sum()
    return s, o


def f(U, W, V, b, tokens, targets):
    s, o = run(U, W, V, b, tokens, targets)
    return -np.sum(np.log(o[np.arange(len(targets)), targets]))


def by_hand(U, W, V, b, tokens, targets):
    s, o = run(U, W, V, b, tokens, targets)
    dU, dW, dV = np.zeros(U.shape), np.zeros(W.shape), np.zeros(V.shape)
    db = np.zeros(b.shape)
    carry = np.zeros(len(b))
    for t in range(len(tokens) - 1, -1, -1):
        err = o[t].copy()
        err[targets[t]] -= 1.0
        dV += np.outer(err, s[t + 1])
        ds = V.T.dot(err) + carry
        dpre = ds * (1 - s[t + 1] ** 2)
        db += dpre
        dW += np.outer(dpre, s[t])
        dU[:, tokens[t]] += dpre
        carry = W.T.dot(dpre)
    return {"dU": dU, "dW": dW, "dV": dV, "db": db}


def make_args():
    rng = np.random.default_rng(107)
    U = rng.uniform(-0.8, 0.8, (4, 5))
    W = rng.uniform(-0.8, 0.8, (4, 4))
    V = rng.uniform(-0.8, 0.8, (5, 4))
    b = rng.uniform(-0.2, 0.2, 4)
    return U, W, V, b, np.array([1, 3, 0, 3, 2]), np.array([3, 0, 3, 2, 4])
""",
        "mistakes": [
            {
                "kind": "wrong cached value",
                "description": (
                    "The recurrent weights use the current state instead of the previous one."
                ),
                "old": "np.outer(dpre, s[t])",
                "new": "np.outer(dpre, s[t + 1])",
                "lines": [32],
            },
            {
                "kind": "off by one",
                "description": "The backward loop stops before the first time step.",
                "old": "- 1, -1, -1)",
                "new": "- 1, 0, -1)",
                "lines": [25],
            },
            {
                "kind": "missing term",
                "description": "The gradient from the next time step is not added.",
                "old": "V.T.dot(err) + carry",
                "new": "V.T.dot(err)",
                "lines": [29],
            },
            {
                "kind": "wrong value",
                "description": "The gradient sent to the previous step bypasses the tanh.",
                "old": "W.T.dot(dpre)",
                "new": "W.T.dot(ds)",
                "lines": [34],
            },
            {
                "kind": "loop direction",
                "description": "The backward loop runs forwards in time.",
                "old": "range(len(tokens) - 1, -1, -1)",
                "new": "range(len(tokens))",
                "lines": [25],
            },
        ],
    },
    {
        "name": "lstm_step",
        "form": "layer",
        "argnums": (0, 1, 2, 3, 4, 5),
        "source": """\
import numpy as np


def sigm(v):
    return 1 / (1 + np.exp(-v))


def forward(x, h_prev, c_prev, Wx, Wh, b):
    H = h_prev.shape[1]
    a = x @ Wx + h_prev @ Wh + b
    i = sigm(a[:, :H])
    fg = sigm(a[:, H:2 * H])
    o = sigm(a[:, 2 * H:3 * H])
    g = np.tanh(a[:, 3 * H:])
    c = fg * c_prev + i * g
    h = o * np.tanh(c)
    # the new state is h and c side by side
    return np.hstack([h, c]), (x, h_prev, c_prev, Wx, Wh, i, fg, o, g, c)


def backward(dout, cache):
    x, h_prev, c_prev, Wx, Wh, i, fg, o, g, c = cache
    H = c.shape[1]
    dh, dc_next = dout[:, :H], dout[:, H:]
    tc = np.tanh(c)
    dc = dc_next + dh * o * (1 - tc ** 2)
    dc_prev = dc * fg
    da_i = dc * g * i * (1 - i)
    da_f = dc * c_prev * fg * (1 - fg)
    da_o = dh * tc * o * (1 - o)
    da_g = dc * i * (1 - g ** 2)
    da = np.hstack([da_i, da_f, da_o, da_g])
    dx = da @ Wx.T
    dh_prev = da @ Wh.T
    dWx = x.T @ da
    dWh = h_prev.T @ da
    db = da.sum(axis=0)
    return dx, dh_prev, dc_prev, dWx, dWh, db


def make_args():
    rng = np.random.default_rng(108)
    N, D, H = 4, 5, 3
    shapes = [(N, D), (N, H), (N, H), (D, 4 * H), (H, 4 * H), (4 * H,)]
    return tuple(0.7 * rng.standard_normal(s) for s in shapes)
""",
        "mistakes": [
            {
                "kind": "wrong cached value",
                "description": (
                    "The forget gate uses the new cell state instead of the previous one."
                ),
                "old": "dc * c_prev * fg",
                "new": "dc * c * fg",
                "lines": [29],
            },
            {
                "kind": "wrong derivative",
                "description": "The candidate, a tanh, is differentiated as a sigmoid.",
                "old": "(1 - g ** 2)",
                "new": "g * (1 - g)",
                "lines": [31],
            },
            {
                "kind": "wrong order",
                "description": (
                    "The gate gradients are stacked in another order than the forward pass used."
                ),
                "old": "da_f, da_o, da_g]",
                "new": "da_f, da_g, da_o]",
                "lines": [32],
            },
            {
                "kind": "missing path",
                "description": (
                    "The previous cell gets only the upstream cell gradient, not the path "
                    "through h."
                ),
                "old": "dc_prev = dc * fg",
                "new": "dc_prev = dc_next * fg",
                "lines": [27],
            },
            {
                "kind": "missing factor",
                "description": "The output gate is left out of the path from h to the cell.",
                "old": "dh * o * (1 - tc",
                "new": "dh * (1 - tc",
                "lines": [26],
            },
        ],
    },
    {
        "name": "skipgram_negative_sampling",
        "form": "together",
        "argnums": (0, 1),
        "source": """\
import numpy as np
from scipy.special import expit


def f(centerVec, outsideVecs, posIdx, negIdxs):
    uPos = outsideVecs[posIdx]
    posProb = expit(np.dot(uPos, centerVec))
    loss = -np.log(posProb)

    gradOutside = np.zeros_like(outsideVecs)
    gradCenter = (posProb - 1.0) * uPos
    gradOutside[posIdx] = (posProb - 1.0) * centerVec

    # the same word can be drawn more than once
    for k in negIdxs:
        uNeg = outsideVecs[k]
        negProb = expit(-np.dot(uNeg, centerVec))
        loss -= np.log(negProb)
        coef = 1.0 - negProb
        gradCenter += coef * uNeg
        gradOutside[k] += coef * centerVec
    return loss, (gradCenter, gradOutside)


def make_args():
    rng = np.random.default_rng(109)
    return rng.normal(size=4), rng.normal(size=(7, 4)) * 0.7, 2, np.array([5, 0, 5, 3, 6])
""",
        "mistakes": [
            {
                "kind": "overwrite",
                "description": "A word sampled twice has its gradient overwritten.",
                "old": "gradOutside[k] +=",
                "new": "gradOutside[k] =",
                "lines": [21],
            },
            {
                "kind": "sign",
                "description": "The negative samples' part of the centre gradient is subtracted.",
                "old": "gradCenter += coef",
                "new": "gradCenter -= coef",
                "lines": [20],
            },
            {
                "kind": "wrong derivative",
                "description": (
                    "The sigmoid is differentiated but the logarithm around it is forgotten."
                ),
                "old": "coef = 1.0 - negProb",
                "new": "coef = negProb * (1.0 - negProb)",
                "lines": [19],
            },
            {
                "kind": "wrong value",
                "description": (
                    "The true outside word's gradient uses its own vector, not the centre vector."
                ),
                "old": "(posProb - 1.0) * centerVec",
                "new": "(posProb - 1.0) * uPos",
                "lines": [12],
            },
            {
                "kind": "indentation",
                "description": (
                    "The update of the sampled rows is outside the loop, so only the last is made."
                ),
                "old": "        gradOutside[k] +=",
                "new": "    gradOutside[k] +=",
                "lines": [21],
            },
        ],
    },
    {
        "name": "conv2d_loops",
        "form": "layer",
        "argnums": (0, 1, 2),
        "source": """\
import numpy as np

STRIDE = 2
PAD = 1


def forward(x, w, b):
    # one image x: (C, H, W); filters w: (F, C, K, K)
    F, C, K, _ = w.shape
    xp = np.pad(x, ((0, 0), (PAD, PAD), (PAD, PAD)))
    H_out = (xp.shape[1] - K) // STRIDE + 1
    W_out = (xp.shape[2] - K) // STRIDE + 1
    out = np.zeros((F, H_out, W_out))
    for k in range(F):
        for i in range(H_out):
            for j in range(W_out):
                patch = xp[:, i * STRIDE:i * STRIDE + K, j * STRIDE:j * STRIDE + K]
                out[k, i, j] = np.sum(patch * w[k]) + b[k]
    return out, (x, xp, w)


def backward(dout, cache):
    x, xp, w = cache
    _, H, W = x.shape
    K = w.shape[2]
    dxp = np.zeros_like(xp)
    dw = np.zeros_like(w)
    db = np.sum(dout, axis=(1, 2))
    for k in range(dout.shape[0]):
        for i in range(dout.shape[1]):
            for j in range(dout.shape[2]):
                top, left = i * STRIDE, j * STRIDE
                window = xp[:, top:top + K, left:left + K]
                dw[k] += window * dout[k, i, j]
                dxp[:, top:top + K, left:left + K] += w[k] * dout[k, i, j]
    dx = dxp[:, PAD:PAD + H, PAD:PAD + W]  # remove the padding
    return dx, dw, db


def make_args():
    rng = np.random.default_rng(110)
    x = rng.standard_normal((3, 5, 5))
    w = 0.5 * rng.standard_normal((3, 3, 3, 3))
    return x, w, rng.standard_normal(3)
""",
        "mistakes": [
            {
                "kind": "overwrite",
                "description": "Overlapping windows and filters overwrite the input gradient.",
                "old": "left + K] += w[k]",
                "new": "left + K] = w[k]",
                "lines": [35],
            },
            {
                "kind": "missing stride",
                "description": "The backward pass forgets the stride when placing the window.",
                "old": "top, left = i * STRIDE, j * STRIDE",
                "new": "top, left = i, j",
                "lines": [32],
            },
            {
                "kind": "off by one",
                "description": (
                    "The padding is cut from one side only, shifting the input gradient."
                ),
                "old": "PAD:PAD + H, PAD:PAD + W",
                "new": ":H, :W",
                "lines": [36],
            },
            {
                "kind": "extra flip",
                "description": (
                    "The filter is rotated by 180 degrees although the gradient is scattered."
                ),
                "old": "w[k] * dout[k, i, j]",
                "new": "w[k, :, ::-1, ::-1] * dout[k, i, j]",
                "lines": [35],
            },
            {
                "kind": "wrong axis",
                "description": "The bias gradient keeps the width axis instead of the filter axis.",
                "old": "axis=(1, 2)",
                "new": "axis=(0, 1)",
                "lines": [28],
            },
        ],
    },
    {
        "name": "self_attention",
        "form": "object",
        "argnums": (0, 1, 2, 3),
        "source": """\
import numpy as np


def row_softmax(s):
    s = s - np.max(s, axis=-1, keepdims=True)
    return np.exp(s) / np.sum(np.exp(s), axis=-1, keepdims=True)


class Layer:
    def forward(self, X, Wq, Wk, Wv):
        Q, K, V = X @ Wq, X @ Wk, X @ Wv
        self.scale = 1.0 / np.sqrt(K.shape[1])
        A = row_softmax(Q @ K.T * self.scale)
        self.saved = (X, Wq, Wk, Wv, Q, K, V, A)
        return A @ V

    def backward(self, dout):
        X, Wq, Wk, Wv, Q, K, V, A = self.saved
        dV = A.T @ dout
        dA = dout @ V.T
        # back through the softmax, row by row
        dS = A * (dA - np.sum(dA * A, axis=1, keepdims=True))
        dS *= self.scale
        dQ = dS @ K
        dK = dS.T @ Q
        dX = dQ @ Wq.T + dK @ Wk.T + dV @ Wv.T
        return dX, X.T @ dQ, X.T @ dK, X.T @ dV


def make_args():
    rng = np.random.default_rng(111)
    X = rng.standard_normal((4, 5))
    Wq, Wk, Wv = (0.5 * rng.standard_normal((5, 3)) for _ in range(3))
    return X, Wq, Wk, Wv
""",
        "mistakes": [
            {
                "kind": "wrong derivative",
                "description": "Only the diagonal of the softmax Jacobian is used.",
                "old": "A * (dA - np.sum(dA * A, axis=1, keepdims=True))",
                "new": "dA * A * (1 - A)",
                "lines": [22],
            },
            {
                "kind": "missing factor",
                "description": "The scaling of the scores is forgotten.",
                "old": "        dS *= self.scale\n",
                "new": "",
                "lines": [22, 23],
            },
            {
                "kind": "missing transpose",
                "description": "The keys' gradient uses the score gradient untransposed.",
                "old": "dS.T @ Q",
                "new": "dS @ Q",
                "lines": [25],
            },
            {
                "kind": "missing term",
                "description": "The input gets its gradient only through the values.",
                "old": "dQ @ Wq.T + dK @ Wk.T + dV @ Wv.T",
                "new": "dV @ Wv.T",
                "lines": [26],
            },
            {
                "kind": "missing keepdims",
                "description": (
                    "The row sums lose their axis and are broadcast along the wrong one."
                ),
                "old": "axis=1, keepdims=True",
                "new": "axis=1",
                "lines": [22],
            },
        ],
    },
    {
        "name": "matrix_factorisation",
        "form": "pair",
        "argnums": (0, 1, 2),
        "source": """\
import numpy as np


def f(P, Q, item_bias, R, seen, lmbda):
    pred = P.dot(Q.T) + item_bias
    sq_err = np.sum(seen * (R - pred) ** 2) / seen.sum()
    return sq_err + lmbda * (np.linalg.norm(P) ** 2 + np.linalg.norm(Q) ** 2)


def by_hand(P, Q, item_bias, R, seen, lmbda):
    n_ratings = np.sum(seen)
    E = R - (P.dot(Q.T) + item_bias)
    E = E * seen  # only the ratings we have
    G = -2 * E / n_ratings
    grad_P = G.dot(Q) + 2 * lmbda * P
    grad_Q = G.T.dot(P) + 2 * lmbda * Q
    grad_bias = G.sum(axis=0)
    return grad_P, grad_Q, grad_bias


def make_args():
    rng = np.random.default_rng(112)
    P, Q = rng.normal(size=(5, 3)), rng.normal(size=(5, 3))
    seen = (rng.random((5, 5)) < 0.6).astype(float)
    R = rng.integers(1, 6, (5, 5)) * seen
    return P, Q, rng.normal(size=5), R, seen, 0.02
""",
        "mistakes": [
            {
                "kind": "missing mask",
                "description": "Unobserved ratings contribute to the gradient.",
                "old": "    E = E * seen  # only the ratings we have\n",
                "new": "",
                "lines": [12, 13],
            },
            {
                "kind": "sign",
                "description": "The minus sign from differentiating R - pred is lost.",
                "old": "-2 * E",
                "new": "2 * E",
                "lines": [14],
            },
            {
                "kind": "wrong count",
                "description": (
                    "The gradient is averaged over all entries instead of the observed ones."
                ),
                "old": "np.sum(seen)",
                "new": "R.size",
                "lines": [11],
            },
            {
                "kind": "copy and paste",
                "description": "The item factors' penalty gradient uses the user factors.",
                "old": "2 * lmbda * Q",
                "new": "2 * lmbda * P",
                "lines": [16],
            },
            {
                "kind": "missing term",
                "description": "The residual is recomputed without the item bias.",
                "old": "R - (P.dot(Q.T) + item_bias)",
                "new": "R - P.dot(Q.T)",
                "lines": [12],
            },
        ],
    },
    {
        "name": "tied_sparse_autoencoder",
        "form": "pair",
        "argnums": (0, 1, 2),
        "source": """\
import numpy as np

RHO = 0.1   # target activation
BETA = 0.3  # weight of the sparsity penalty


def logistic(t):
    return 1. / (1. + np.exp(-t))


def f(W, b_enc, b_dec, X):
    code = logistic(X @ W + b_enc)
    recon = code @ W.T + b_dec
    avg = code.mean(axis=0)
    kl = RHO * np.log(RHO / avg) + (1 - RHO) * np.log((1 - RHO) / (1 - avg))
    return 0.5 * np.sum((recon - X) ** 2) / len(X) + BETA * kl.sum()


def by_hand(W, b_enc, b_dec, X):
    m = X.shape[0]
    pre = X @ W + b_enc
    hid = logistic(pre)
    rho_hat = np.mean(hid, axis=0)
    X_rec = hid @ W.T + b_dec

    d_rec = (X_rec - X) / m
    d_kl = -RHO / rho_hat + (1 - RHO) / (1 - rho_hat)
    d_hid = d_rec @ W + BETA * d_kl / m
    d_pre = d_hid * hid * (1 - hid)
    # W is used twice
    dW = d_rec.T @ hid
    dW += X.T @ d_pre
    return {"dW": dW, "db_enc": d_pre.sum(axis=0), "db_dec": d_rec.sum(axis=0)}


def make_args():
    rng = np.random.default_rng(113)
    W = rng.normal(scale=0.6, size=(5, 3))
    return W, rng.normal(scale=0.2, size=3), rng.normal(scale=0.2, size=5), rng.random((6, 5))
""",
        "mistakes": [
            {
                "kind": "missing term",
                "description": "Only the encoder's use of the tied weights is counted.",
                "old": "    dW = d_rec.T @ hid\n    dW += X.T @ d_pre",
                "new": "    dW = X.T @ d_pre",
                "lines": [31],
            },
            {
                "kind": "missing factor",
                "description": "The sparsity term lacks the 1/m from the mean activation.",
                "old": "BETA * d_kl / m",
                "new": "BETA * d_kl",
                "lines": [28],
            },
            {
                "kind": "sign",
                "description": "The inner minus sign of log(1 - rho_hat) is missed.",
                "old": "rho_hat + (1 - RHO)",
                "new": "rho_hat - (1 - RHO)",
                "lines": [27],
            },
            {
                "kind": "extra factor",
                "description": "The linear decoder is differentiated as if it had a sigmoid.",
                "old": "(X_rec - X) / m",
                "new": "(X_rec - X) * X_rec * (1 - X_rec) / m",
                "lines": [26],
            },
            {
                "kind": "missing parentheses",
                "description": "The sigmoid's derivative has lost its parentheses.",
                "old": "hid * (1 - hid)",
                "new": "hid * 1 - hid",
                "lines": [29],
            },
        ],
    },
    {
        "name": "embedding_average_dropout",
        "form": "object",
        "argnums": (0,),
        "source": """\
import numpy as np


class Layer:
    # average of the word vectors of each sentence, then inverted dropout
    def __init__(self, p_drop=0.25):
        self.p_drop = p_drop
        self.cache = None

    def forward(self, table, ids, not_pad, keep):
        vecs = table[ids]  # (B, T, D)
        lengths = not_pad.sum(axis=1, keepdims=True)
        avg = (vecs * not_pad[:, :, None]).sum(axis=1) / lengths
        self.cache = dict(table=table, ids=ids, not_pad=not_pad, keep=keep, lengths=lengths)
        return avg * keep / (1 - self.p_drop)

    def backward(self, dout):
        c = self.cache
        B, T = c["ids"].shape
        davg = dout * c["keep"] / (1 - self.p_drop)
        dsum = davg / c["lengths"]
        dvecs = np.repeat(dsum[:, None, :], T, axis=1)
        dvecs = dvecs * c["not_pad"][:, :, None]
        dtable = np.zeros_like(c["table"])
        np.add.at(dtable, c["ids"], dvecs)
        return dtable


def make_args():
    rng = np.random.default_rng(114)
    table = rng.standard_normal((7, 4))
    ids = np.array([[3, 1, 3, 6, 2], [4, 1, 5, 0, 0], [2, 6, 0, 0, 0]])
    keep = (rng.random((3, 4)) > 0.25).astype(float)
    return table, ids, (ids != 0).astype(float), keep
""",
        "mistakes": [
            {
                "kind": "overwrite",
                "description": "A fancy-indexed += does not accumulate repeated words.",
                "old": 'np.add.at(dtable, c["ids"], dvecs)',
                "new": 'dtable[c["ids"]] += dvecs',
                "lines": [25],
            },
            {
                "kind": "wrong factor",
                "description": (
                    "The gradient is divided by the drop probability instead of the keep "
                    "probability."
                ),
                "old": 'c["keep"] / (1 - self.p_drop)',
                "new": 'c["keep"] / self.p_drop',
                "lines": [20],
            },
            {
                "kind": "missing mask",
                "description": "The dropout mask is not applied to the gradient.",
                "old": 'dout * c["keep"]',
                "new": "dout",
                "lines": [20],
            },
            {
                "kind": "wrong count",
                "description": (
                    "The gradient is divided by the padded length instead of the true one."
                ),
                "old": 'davg / c["lengths"]',
                "new": "davg / T",
                "lines": [21],
            },
            {
                "kind": "missing mask",
                "description": "Padding positions send gradient to the padding word.",
                "old": '        dvecs = dvecs * c["not_pad"][:, :, None]\n',
                "new": "",
                "lines": [22, 24],
            },
        ],
    },
]
