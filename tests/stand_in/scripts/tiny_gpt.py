"""A small GPT that reads sums and samples new ones."""

import math
from dataclasses import dataclass

import torch
import torch.nn as nn
from torch.nn import functional as F

torch.manual_seed(1337)
device = "cuda" if torch.cuda.is_available() else "cpu"
text = "".join(f"{a}+{b}={a + b};" for a in range(10) for b in range(10))
vocab = sorted(set(text))
data = torch.tensor([vocab.index(c) for c in text], dtype=torch.long)


@dataclass
class Config:
    vocab_size: int
    block_size: int = 16
    n_layer: int = 2
    n_head: int = 4
    n_embd: int = 32


class Block(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        d, self.n_head = cfg.n_embd, cfg.n_head
        self.ln1, self.ln2 = nn.LayerNorm(d), nn.LayerNorm(d)
        self.qkv, self.proj = nn.Linear(d, 3 * d, bias=False), nn.Linear(d, d)
        self.mlp = nn.Sequential(
            nn.Linear(d, 4 * d), nn.GELU(approximate="tanh"), nn.Linear(4 * d, d), nn.Dropout(0.1)
        )

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (
            t.view(B, T, self.n_head, -1).transpose(1, 2)
            for t in self.qkv(self.ln1(x)).split(C, dim=2)
        )
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(y.transpose(1, 2).contiguous().view(B, T, C))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.cfg = cfg
        self.tr = nn.ModuleDict(
            dict(
                tok=nn.Embedding(cfg.vocab_size, cfg.n_embd),
                pos=nn.Embedding(cfg.block_size, cfg.n_embd),
                blocks=nn.ModuleList([Block(cfg) for _ in range(cfg.n_layer)]),
                ln=nn.LayerNorm(cfg.n_embd),
            )
        )
        self.head = nn.Linear(cfg.n_embd, cfg.vocab_size, bias=False)
        self.tr.tok.weight = self.head.weight  # weight tying
        for name, p in self.named_parameters():
            if p.dim() > 1:
                torch.nn.init.normal_(p, std=0.01 if name.endswith("proj.weight") else 0.02)

    def forward(self, idx):
        x = self.tr.tok(idx) + self.tr.pos(torch.arange(idx.size(1), device=idx.device))
        for block in self.tr.blocks:
            x = block(x)
        return self.head(self.tr.ln(x))

    @torch.no_grad()
    def generate(self, idx, n, temperature=0.8, top_k=5):
        for _ in range(n):
            logits = self(idx[:, -self.cfg.block_size :])[:, -1, :] / temperature
            logits[logits < torch.topk(logits, top_k).values[:, [-1]]] = -float("inf")
            idx = torch.cat((idx, torch.multinomial(F.softmax(logits, dim=-1), 1)), dim=1)
        return idx


model = GPT(Config(len(vocab))).to(device)
groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=5e-3, betas=(0.9, 0.95))
schedule = torch.optim.lr_scheduler.LambdaLR(
    optimizer, lambda s: min((s + 1) / 4, 0.55 + 0.45 * math.cos(math.pi * s / 20))
)

for step in range(20):
    rows = torch.stack([data[i : i + 17] for i in torch.randint(len(data) - 17, (12,))]).to(device)
    logits = model(rows[:, :-1])
    loss = F.cross_entropy(logits.view(-1, logits.size(-1)), rows[:, 1:].reshape(-1))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    if step % 3 == 0:
        print(f"step {step:2d} | loss {loss.item():.6f} | norm {norm:.4f}")

model.eval()
print("".join(vocab[i] for i in model.generate(data[None, :4].to(device), 24)[0].tolist()))
