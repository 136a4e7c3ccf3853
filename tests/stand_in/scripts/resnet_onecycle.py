"""A little ResNet trained on striped images with the one-cycle policy."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(43)


def stripes(n):
    labels = torch.randint(0, 4, (n,))
    r = torch.arange(12.0)
    waves = torch.stack(
        [torch.sin(a * r.view(-1, 1) + b * r) for a, b in [(1, 0), (0, 1), (2, 0), (0, 2)]]
    )
    images = waves[labels].unsqueeze(1).repeat(1, 3, 1, 1)
    return TensorDataset(images + 0.7 * torch.randn_like(images), labels)


def augment(xb):
    if torch.rand(1) < 0.5:
        xb = xb.flip(-1)
    i, j = torch.randint(0, 5, (2,)).tolist()
    return F.pad(xb, (2, 2, 2, 2), mode="reflect")[..., i : i + 12, j : j + 12]


def conv_bn(ni, nf, ks=3, stride=1):
    return nn.Sequential(nn.Conv2d(ni, nf, ks, stride, ks // 2, bias=False), nn.BatchNorm2d(nf))


class ResBlock(nn.Module):
    def __init__(self, ni, nf, stride=1):
        super().__init__()
        self.convs = nn.Sequential(conv_bn(ni, nf, stride=stride), nn.ReLU(), conv_bn(nf, nf))
        self.skip = nn.Identity() if ni == nf and stride == 1 else conv_bn(ni, nf, 1, stride)

    def forward(self, x):
        out = self.convs(x)
        out += self.skip(x)
        return F.relu(out, inplace=True)


model = nn.Sequential(
    conv_bn(3, 8),
    nn.ReLU(),
    ResBlock(8, 8),
    ResBlock(8, 16, 2),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(16, 4),
)
for m in model.modules():
    if isinstance(m, nn.Conv2d):
        nn.init.kaiming_normal_(m.weight, mode="fan_out", nonlinearity="relu")


@torch.no_grad()
def evaluate(model, dl):
    model.eval()
    outs, ys = map(torch.cat, zip(*[(model(xb), yb) for xb, yb in dl]))
    _, preds = torch.max(outs, dim=1)
    return F.cross_entropy(outs, ys).item(), torch.sum(preds == ys).item() / len(ys)


def fit_one_cycle(epochs, max_lr, model, train_dl, valid_dl):
    opt = torch.optim.SGD(
        model.parameters(), max_lr, momentum=0.9, weight_decay=5e-4, nesterov=True
    )
    sched = torch.optim.lr_scheduler.OneCycleLR(
        opt, max_lr, epochs=epochs, steps_per_epoch=len(train_dl)
    )
    for epoch in range(epochs):
        model.train()
        for xb, yb in train_dl:
            loss = F.cross_entropy(model(augment(xb)), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
            sched.step()
        print(
            "Epoch [{}], lr: {:.5f}, train loss: {:.6f}, val loss: {:.6f}, acc: {:.4f}".format(
                epoch, opt.param_groups[0]["lr"], loss.item(), *evaluate(model, valid_dl)
            )
        )


fit_one_cycle(
    5,
    0.1,
    model,
    DataLoader(stripes(64), 16, shuffle=True, drop_last=True),
    DataLoader(stripes(32), 16),
)
