"""Variational autoencoder on small images of Gaussian blobs."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Normal, kl_divergence
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SIDE, LATENT, EPOCHS = 12, 3, 6


def make_blobs(n):
    axis = torch.linspace(-1, 1, SIDE)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), dim=-1)
    centres = torch.empty(n, 1, 1, 2).uniform_(-0.6, 0.6)
    return torch.exp(-(grid - centres).pow(2).sum(-1) / 0.15).unsqueeze(1)


class VAE(nn.Module):
    def __init__(self, hidden=48):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(SIDE * SIDE, hidden), nn.ELU(), nn.Linear(hidden, 2 * LATENT)
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, hidden),
            nn.ELU(),
            nn.Linear(hidden, SIDE * SIDE),
            nn.Unflatten(1, (1, SIDE, SIDE)),
        )

    def forward(self, x):
        mu, log_var = self.encoder(x).chunk(2, dim=1)
        posterior = Normal(mu, (0.5 * log_var).exp())
        return self.decoder(posterior.rsample()), posterior


def elbo_terms(logits, x, posterior):
    recon = F.binary_cross_entropy_with_logits(logits, x, reduction="sum") / x.size(0)
    prior = Normal(torch.zeros_like(posterior.loc), torch.ones_like(posterior.scale))
    return recon, kl_divergence(posterior, prior).sum(1).mean()


loader = DataLoader(TensorDataset(make_blobs(128)), batch_size=32, shuffle=True)
vae = VAE().to(DEVICE)
optimizer = torch.optim.Adam(vae.parameters(), lr=5e-3)

for epoch in range(1, EPOCHS + 1):
    beta = min(1.0, epoch / 3)  # KL warm-up
    total = total_kl = 0.0
    for (x,) in loader:
        x = x.to(DEVICE)
        logits, posterior = vae(x)
        recon, kl = elbo_terms(logits, x, posterior)
        loss = recon + beta * kl
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
        total_kl += kl.item()
    print(f"Epoch {epoch}: loss {total / len(loader):.6f}, KL {total_kl / len(loader):.4f}")

vae.eval()
with torch.no_grad():
    a, b = torch.randn(2, LATENT, device=DEVICE)
    path = torch.stack([torch.lerp(a, b, w) for w in (0.0, 0.5, 1.0)])
    images = vae.decoder(path).sigmoid().cpu()
print("brightness along a latent line:", images.mean(dim=(1, 2, 3)).numpy().round(3))
