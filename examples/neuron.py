# %% [markdown]
# # One neuron, and an urn
#
# A neuron turns inputs x and weights w into a probability q, and cross-entropy scores q against
# the target p:
#
#     y = Σ x_i w_i        q = 1 / (1 + e^−y)        L = −p log q − (1 − p) log(1 − q)

# %%
import matplotlib.pyplot as plt
import numpy as np

import minigrad as mg

x = mg.tensor([1.0, 2.0, 3.0])
w = mg.tensor([0.1, -0.2, 0.3], requires_grad=True)
p = 1.0

y = x @ w
q = mg.sigmoid(y)
loss = -p * mg.log(q) - (1 - p) * mg.log(1 - q)
loss.backward()

# %% [markdown]
# The chain rule has three factors: ∂L/∂q = −p/q + (1 − p)/(1 − q), ∂q/∂y = q(1 − q) and
# ∂y/∂w_i = x_i. The first two multiply out to q − p, so ∂L/∂w_i = x_i (q − p).

# %%
print(f"∂L/∂q  autodiff {q.grad:.9f}   by hand {-p / q + (1 - p) / (1 - q):.9f}")
print(f"∂L/∂y  autodiff {y.grad:.9f}   by hand {q - p:.9f}")
print(f"∂L/∂w  autodiff {w.grad.numpy()}   by hand {(x * (q - p)).numpy()}")

# %% [markdown]
# The gradient is zero only at q = p, so that is where gradient descent ends. Show the neuron an
# urn of 2 red and 8 white balls. It learns q(red) = 0.2, and the loss that is left is the entropy.

# %%
red = mg.tensor([1.0] * 2 + [0.0] * 8)
bias = mg.tensor(2.0, requires_grad=True)
history = []
for _ in range(60):
    q_red = mg.sigmoid(bias)
    urn_loss = (-red * mg.log(q_red) - (1 - red) * mg.log(1 - q_red)).mean()
    history.append((q_red.item(), urn_loss.item()))
    urn_loss.backward()
    bias.data -= 1.5 * bias.grad
    bias.grad = None

entropy = mg.info.entropy([0.2, 0.8]).item()
print(f"q(red) = {q_red:.6f}   loss = {urn_loss:.6f}   entropy = {entropy:.6f}")

# %%
figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
limits = [("q(red)", "p = 0.2", 0.2), ("loss", "entropy of p", entropy)]
for panel, values, (name, label, limit) in zip(panels, np.transpose(history), limits, strict=True):
    panel.plot(values[:25], "o-", markersize=4, label=name)
    panel.axhline(limit, color="gray", linestyle="--", label=label)
    panel.set(xlabel="step", ylabel=name)
    panel.legend()
figure.suptitle("Learning an urn of 2 red and 8 white balls")
figure.savefig("urn.png")
print("Saved urn.png")
