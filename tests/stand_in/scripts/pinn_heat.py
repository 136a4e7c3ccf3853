"""Physics-informed network for the 1D heat equation, trained by Adam and then L-BFGS."""

from collections import OrderedDict

import numpy as np
import torch

torch.set_default_dtype(torch.float64)
torch.manual_seed(1234)
np.random.seed(1234)
alpha = 0.1


def grad(y, x):
    return torch.autograd.grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]


class PhysicsInformedNN:
    def __init__(self, layers, X_f):
        blocks = OrderedDict()
        for i, (n_in, n_out) in enumerate(zip(layers[:-1], layers[1:])):
            blocks["layer_%d" % i] = torch.nn.Linear(n_in, n_out)
            torch.nn.init.xavier_normal_(blocks["layer_%d" % i].weight)
            if i < len(layers) - 2:
                blocks["tanh_%d" % i] = torch.nn.Tanh()
        self.dnn = torch.nn.Sequential(blocks)
        self.x = torch.tensor(X_f[:, 0:1], requires_grad=True)
        self.t = torch.tensor(X_f[:, 1:2], requires_grad=True)

    def u(self, x, t):
        return self.dnn(torch.cat([x, t], dim=1))

    def loss_func(self):
        u = self.u(self.x, self.t)
        residual = grad(u, self.t) - alpha * grad(grad(u, self.x), self.x)
        s = torch.linspace(0, 1, 20).reshape(-1, 1)
        zero, one = torch.zeros_like(s), torch.ones_like(s)
        initial = torch.mean((self.u(s, zero) - torch.sin(np.pi * s)) ** 2)
        boundary = torch.mean(self.u(zero, s) ** 2 + self.u(one, s) ** 2)
        return torch.mean(residual**2) + initial + boundary

    def fit(self, optimizer, n_iter):
        def closure():
            optimizer.zero_grad()
            loss = self.loss_func()
            loss.backward()
            return loss

        for it in range(n_iter):
            loss = optimizer.step(closure)
            print("%s it %d, loss %.6f" % (type(optimizer).__name__, it, loss.item()))


model = PhysicsInformedNN([2, 16, 16, 1], np.random.rand(80, 2))
model.fit(torch.optim.Adam(model.dnn.parameters(), lr=1e-2), 5)
model.fit(
    torch.optim.LBFGS(
        model.dnn.parameters(), lr=1.0, max_iter=6, history_size=20, line_search_fn="strong_wolfe"
    ),
    6,
)

x_star = torch.linspace(0, 1, 50)[:, None]
u_pred = model.u(x_star, torch.full_like(x_star, 0.5)).detach()
u_exact = torch.sin(torch.pi * x_star) * np.exp(-alpha * np.pi**2 * 0.5)
print("relative L2 error: %e" % (torch.linalg.norm(u_pred - u_exact) / torch.linalg.norm(u_exact)))
