"""Small U-Net that segments discs from noisy images with BCE plus Dice."""

import logging
import sys

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class DiscDataset(Dataset):
    def __init__(self, n, size=16):
        self.n, self.size = n, size

    def __len__(self):
        return self.n

    def __getitem__(self, idx):
        rng = np.random.default_rng(idx)
        yy, xx = np.ogrid[: self.size, : self.size]
        cy, cx = rng.integers(4, self.size - 4, 2)
        mask = (yy - cy) ** 2 + (xx - cx) ** 2 <= rng.integers(6, 18)
        image = mask + rng.normal(0, 0.4, mask.shape)
        return {"image": torch.as_tensor(image[None]).float(), "mask": torch.as_tensor(mask).long()}


class DoubleConv(nn.Sequential):
    def __init__(self, c_in, c_out):
        super().__init__(
            nn.Conv2d(c_in, c_out, 3, padding=1, bias=False),
            nn.BatchNorm2d(c_out),
            nn.ReLU(True),
            nn.Conv2d(c_out, c_out, 3, padding=1, bias=False),
            nn.BatchNorm2d(c_out),
            nn.ReLU(True),
        )


class UNet(nn.Module):
    def __init__(self, w=4):
        super().__init__()
        self.down1, self.down2 = DoubleConv(1, w), DoubleConv(w, 2 * w)
        self.pool = nn.MaxPool2d(2)
        self.bottom = DoubleConv(2 * w, 4 * w)
        self.up = nn.ConvTranspose2d(4 * w, 2 * w, kernel_size=2, stride=2)
        self.dec2, self.dec1 = DoubleConv(4 * w, 2 * w), DoubleConv(3 * w, w)
        self.outc = nn.Conv2d(w, 1, kernel_size=1)

    def forward(self, x):
        s1 = self.down1(x)
        s2 = self.down2(self.pool(s1))
        x = self.dec2(torch.cat([s2, self.up(self.bottom(self.pool(s2)))], dim=1))
        x = F.interpolate(x, size=s1.shape[2:], mode="bilinear", align_corners=True)
        return self.outc(self.dec1(torch.cat([s1, x], dim=1)))


def dice(pred, mask, eps=1e-6):
    overlap = 2 * (pred * mask).sum(dim=(-1, -2))
    return ((overlap + eps) / ((pred + mask).sum(dim=(-1, -2)) + eps)).mean()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", stream=sys.stdout)
    torch.manual_seed(5)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = UNet().to(device=device)
    loader = DataLoader(DiscDataset(24), batch_size=8, shuffle=True, num_workers=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, weight_decay=1e-6)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=1)
    criterion = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([2.0], device=device))
    for epoch in range(1, 6):
        epoch_loss = 0
        for batch in loader:
            images = batch["image"].to(device)
            masks = batch["mask"].to(device=device, dtype=torch.float32)
            logits = model(images).squeeze(1)
            loss = criterion(logits, masks)
            loss += 1 - dice(torch.sigmoid(logits), masks)
            optimizer.zero_grad(set_to_none=True)
            loss.backward()
            optimizer.step()
            epoch_loss += loss.item() / len(loader)
        score = dice((logits > 0).float(), masks)
        scheduler.step(score)
        logging.info("epoch %d loss %.6f dice %.4f", epoch, epoch_loss, score.item())
