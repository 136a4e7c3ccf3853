"""Toy DDPM on a two-dimensional spiral, with an EMA copy for sampling."""

import math
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(8)

# noise schedule

timesteps = 30
betas = torch.linspace(1e-3, 0.25, timesteps)
alphas = 1.0 - betas
alpha_bar = torch.cumprod(alphas, dim=0)
alpha_bar_prev = F.pad(alpha_bar[:-1], (1, 0), value=1.0)
posterior_var = betas * (1.0 - alpha_bar_prev) / (1.0 - alpha_bar)


def extract(a, t):
    return a.gather(-1, t)[:, None]


def spiral(n):
    theta = torch.rand(n).sqrt() * 3 * math.pi
    return torch.stack((theta * theta.cos(), theta * theta.sin()), dim=-1) / 5


# model


class Denoiser(nn.Module):
    def __init__(self, dim=32, depth=2):
        super().__init__()
        self.register_buffer("freqs", torch.logspace(0, -3, dim // 2), persistent=False)
        self.to_in, self.to_out = nn.Linear(2, dim), nn.Linear(dim, 2)
        self.layers = nn.ModuleList(
            [
                nn.ModuleList(
                    [nn.Linear(dim, dim * 2), nn.Sequential(nn.SiLU(), nn.Linear(dim, dim))]
                )
                for _ in range(depth)
            ]
        )

    def forward(self, x, t):
        angles = torch.einsum("b,d->bd", t.float(), self.freqs)
        emb = torch.cat((angles.sin(), angles.cos()), dim=-1)
        x = self.to_in(x)
        for film, ff in self.layers:
            scale, shift = film(emb).chunk(2, dim=-1)
            x = x + ff(x * (scale + 1) + shift)
        return self.to_out(x)


@torch.no_grad()
def sample(net, n):
    x = torch.randn(n, 2)
    for i in reversed(range(timesteps)):
        eps = net(x, torch.full((n,), i, dtype=torch.long))
        x = (x - betas[i] / torch.sqrt(1 - alpha_bar[i]) * eps) * alphas[i].rsqrt()
        if i > 0:
            x = x + posterior_var[i].sqrt() * torch.randn_like(x)
    return x.clamp_(-3.0, 3.0)


# training

model = Denoiser()
ema = deepcopy(model).eval()
opt = torch.optim.Adam(model.parameters(), lr=5e-3)

for step in range(30):
    x0, t = spiral(128), torch.randint(0, timesteps, (128,)).long()
    noise = torch.randn_like(x0)
    xt = extract(alpha_bar, t).sqrt() * x0 + extract(1 - alpha_bar, t).sqrt() * noise
    loss = F.mse_loss(model(xt, t), noise)
    loss.backward()
    opt.step()
    opt.zero_grad()
    with torch.no_grad():
        for e, p in zip(ema.parameters(), model.parameters()):
            e.mul_(0.8).add_(p, alpha=0.2)
    if step % 5 == 0:
        print(f"{step}: loss {loss.item():.6f}")

nearest = torch.cdist(sample(ema, 64), spiral(256)).amin(dim=1)
print(f"median distance to the spiral: {nearest.median():.4f}")
