"""Character-level MLP that invents names, with hand-made batch norm and SGD."""

import random

import torch
import torch.nn.functional as F

random.seed(42)
torch.manual_seed(42)
syllables = ["an", "bel", "ca", "do", "el", "mi", "na", "ro", "sa", "ti"]
words = ["".join(random.choices(syllables, k=random.randint(2, 3))) for _ in range(150)]
itos = ["."] + sorted(set("".join(words)))
stoi = {s: i for i, s in enumerate(itos)}
V, ctx, n_emb, n_hid = len(itos), 3, 6, 40


def build(ws):
    X, Y = [], []
    for w in ws:
        ids = [0] * ctx + [stoi[c] for c in w] + [0]
        for i in range(len(ids) - ctx):
            X.append(ids[i : i + ctx])
            Y.append(ids[i + ctx])
    return torch.tensor(X), torch.tensor(Y)


Xtr, Ytr = build(words[:120])
Xdev, Ydev = build(words[120:])

g = torch.Generator().manual_seed(2024)
C = torch.randn((V, n_emb), generator=g)
W1 = torch.randn((ctx * n_emb, n_hid), generator=g) / (ctx * n_emb) ** 0.5
W2 = torch.randn((n_hid, V), generator=g) * 0.05
b2, gain, bias = torch.zeros(V), torch.ones((1, n_hid)), torch.zeros((1, n_hid))
params = [C, W1, W2, b2, gain, bias]
for p in params:
    p.requires_grad = True
print(sum(p.nelement() for p in params), "parameters")


def net(X, stats=None):
    pre = C[X].view(-1, ctx * n_emb) @ W1
    mu, sd = stats or (pre.mean(0, keepdim=True), pre.std(0, keepdim=True))
    return torch.tanh(gain * (pre - mu) / sd + bias) @ W2 + b2, (mu, sd)


for i in range(30):
    ix = torch.randint(0, Xtr.shape[0], (48,), generator=g)
    loss = F.cross_entropy(net(Xtr[ix])[0], Ytr[ix])
    for p in params:
        p.grad = None
    loss.backward()
    for p in params:
        p.data += -(0.5 if i < 20 else 0.1) * p.grad
    if i % 5 == 0:
        print(f"{i:3d}: loss {loss.item():.6f}")

with torch.no_grad():
    _, stats = net(Xtr)  # calibrate the batch norm on the whole training set
    probs = net(Xdev, stats)[0].softmax(1)
    print(f"dev loss {-probs[torch.arange(len(Ydev)), Ydev].log().mean():.6f}")
    for _ in range(4):
        out = [0] * ctx
        while len(out) < 14:
            probs = F.softmax(net(torch.tensor([out[-ctx:]]), stats)[0], dim=1)
            out.append(torch.multinomial(probs, num_samples=1, generator=g).item())
            if out[-1] == 0:
                break
        print("".join(itos[i] for i in out[ctx:]))
