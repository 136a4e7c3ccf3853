"""DCGAN that learns to draw 16x16 rings."""

import random

import torch
import torch.nn as nn
import torch.optim as optim
import torch.utils.data

manualSeed = 123
random.seed(manualSeed)
torch.manual_seed(manualSeed)
nz, ngf, ndf, num_epochs = 12, 8, 8, 2
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")

coords = torch.arange(16).float() - 7.5
dist = torch.sqrt(coords[:, None] ** 2 + coords[None, :] ** 2)
rings = [((dist - random.uniform(3, 6)).abs() < 1).float() * 2 - 1 for _ in range(64)]
dataloader = torch.utils.data.DataLoader(torch.stack(rings)[:, None], batch_size=16, shuffle=True)


def weights_init(m):
    if isinstance(m, (nn.Conv2d, nn.ConvTranspose2d)):
        nn.init.normal_(m.weight.data, 0.0, 0.02)
    elif isinstance(m, nn.BatchNorm2d):
        m.weight.data.normal_(1.0, 0.02)
        m.bias.data.fill_(0)


netG = nn.Sequential(
    nn.ConvTranspose2d(nz, ngf * 2, 4, 1, 0, bias=False),
    nn.BatchNorm2d(ngf * 2),
    nn.ReLU(True),
    nn.ConvTranspose2d(ngf * 2, ngf, 4, 2, 1, bias=False),
    nn.BatchNorm2d(ngf),
    nn.ReLU(True),
    nn.ConvTranspose2d(ngf, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
).to(device)
netD = nn.Sequential(
    nn.Conv2d(1, ndf, 4, 2, 1, bias=False),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(ndf, ndf * 2, 4, 2, 1, bias=False),
    nn.BatchNorm2d(ndf * 2),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(ndf * 2, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
).to(device)
netG.apply(weights_init)
netD.apply(weights_init)

criterion = nn.BCELoss()
fixed_noise = torch.randn(8, nz, 1, 1, device=device)
optimizerD = optim.Adam(netD.parameters(), lr=1e-3, betas=(0.5, 0.999))
optimizerG = optim.Adam(netG.parameters(), lr=1e-3, betas=(0.5, 0.999))

for epoch in range(num_epochs):
    for i, real in enumerate(dataloader):
        real = real.to(device)
        # Discriminator, with one-sided label smoothing
        netD.zero_grad()
        label = torch.full((real.size(0),), 0.9, dtype=torch.float, device=device)
        out_real = netD(real).view(-1)
        errD_real = criterion(out_real, label)
        errD_real.backward()
        fake = netG(torch.randn(real.size(0), nz, 1, 1, device=device))
        errD_fake = criterion(netD(fake.detach()).view(-1), label.fill_(0.0))
        errD_fake.backward()
        optimizerD.step()

        # Generator
        netG.zero_grad()
        errG = criterion(netD(fake).view(-1), label.fill_(1.0))
        errG.backward()
        optimizerG.step()
        print(
            "[%d/%d][%d/%d] D loss: %.6f G loss: %.6f D(x): %.4f"
            % (
                epoch + 1,
                num_epochs,
                i,
                len(dataloader),
                (errD_real + errD_fake).item(),
                errG.item(),
                out_real.mean().item(),
            )
        )

with torch.no_grad():
    samples = netG(fixed_noise).detach().cpu()
print("samples", samples.shape, "range %.3f to %.3f" % (samples.min(), samples.max()))
