"""Contrastive pre-training of a 1D convolutional encoder, checked by nearest neighbours."""

from types import SimpleNamespace

import torch
import torch.nn as nn
import torch.nn.functional as F

cfg = SimpleNamespace(seed=4, batch=24, steps=12, temperature=0.2, length=48, amp=False)
torch.manual_seed(cfg.seed)
device = "cuda" if torch.cuda.is_available() else "cpu"


def signals(n):
    y = torch.randint(3, (n,))
    t = torch.linspace(0, 2 * torch.pi, cfg.length)
    freq = 2 + 3 * y[:, None] + torch.rand(n, 1)
    return torch.sin(freq * t).unsqueeze(1).to(device), y.to(device)


def view(x):
    x = torch.roll(x, shifts=int(torch.randint(cfg.length, ())), dims=-1)
    x = x + 0.2 * torch.randn_like(x)
    return torch.where(torch.rand_like(x) < 0.1, 0.0, x)


class NTXent(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, z1, z2):
        z = F.normalize(torch.cat([z1, z2]), dim=1)
        sim = z @ z.T / self.temperature
        positives = torch.cat([torch.diag(sim, len(z1)), torch.diag(sim, -len(z1))])
        sim = sim.masked_fill(torch.eye(len(z), dtype=torch.bool, device=z.device), float("-inf"))
        return (torch.logsumexp(sim, dim=1) - positives).mean()


encoder = nn.Sequential(
    nn.Conv1d(1, 8, 7, padding="same"),
    nn.GroupNorm(2, 8),
    nn.GELU(),
    nn.AvgPool1d(2),
    nn.Conv1d(8, 16, 3, dilation=2),
    nn.GELU(),
    nn.AdaptiveAvgPool1d(1),
    nn.Flatten(),
)
projector = nn.Sequential(
    nn.Linear(16, 16, bias=False), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 8)
)
model = nn.Sequential(encoder, projector).to(device)
criterion = NTXent(cfg.temperature)
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
scaler = torch.amp.GradScaler(device, enabled=cfg.amp)

for step in range(cfg.steps):
    x, _ = signals(cfg.batch)
    with torch.autocast(device_type=device, enabled=cfg.amp):
        loss = criterion(model(view(x)), model(view(x)))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(f"[{step + 1:>2}/{cfg.steps}] contrastive loss = {loss.item():.6f}")

model.eval()
with torch.no_grad():
    (bank, bank_y), (query, query_y) = signals(60), signals(30)
    sim = F.normalize(encoder(view(query))) @ F.normalize(encoder(bank)).T
    votes = bank_y[sim.topk(5, dim=1).indices].mode(dim=1).values
print(f"5-NN accuracy = {(votes == query_y).float().mean():.3f}")
