"""Classify padded token sequences with nn.TransformerEncoder."""

import math
import random

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, random_split

PAD = 0


class TopicDataset(Dataset):
    def __init__(self, size: int) -> None:
        self.labels = [random.randrange(3) for _ in range(size)]
        self.docs = [
            [random.randint(1 + 6 * y, 14 + 6 * y) for _ in range(random.randint(4, 12))]
            for y in self.labels
        ]

    def __len__(self) -> int:
        return len(self.docs)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.tensor(self.docs[index]), self.labels[index]


def collate(batch: list) -> tuple[Tensor, Tensor]:
    docs, labels = zip(*batch)
    return pad_sequence(docs, batch_first=True, padding_value=PAD), torch.tensor(labels)


class Classifier(nn.Module):
    def __init__(self, vocab: int = 27, d_model: int = 24, max_len: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab, d_model, padding_idx=PAD)
        freq = torch.exp(-math.log(10000.0) * torch.arange(0, d_model, 2) / d_model)
        angles = torch.outer(torch.arange(max_len, dtype=torch.float32), freq)
        pe = torch.zeros(max_len, d_model)
        pe[:, 0::2], pe[:, 1::2] = angles.sin(), angles.cos()
        self.register_buffer("pe", pe)
        layer = nn.TransformerEncoderLayer(d_model, nhead=4, dim_feedforward=48, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.head = nn.Linear(d_model, 3)

    def forward(self, tokens: Tensor) -> Tensor:
        padding = tokens.eq(PAD)
        x = self.embedding(tokens) + self.pe[: tokens.size(1)]
        x = self.encoder(x, src_key_padding_mask=padding)
        keep = (~padding).unsqueeze(-1).type_as(x)
        return self.head((x * keep).sum(1) / keep.sum(1).clamp(min=1))


def main() -> None:
    random.seed(11)
    torch.manual_seed(11)
    train_set, val_set = random_split(TopicDataset(120), [0.8, 0.2])
    train_loader = DataLoader(train_set, batch_size=32, shuffle=True, collate_fn=collate)
    val_loader = DataLoader(val_set, batch_size=24, collate_fn=collate)
    model = Classifier()
    criterion = nn.CrossEntropyLoss(label_smoothing=0.05)
    optimizer = torch.optim.AdamW(model.parameters(), lr=4e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=5)
    for epoch in range(5):
        model.train()
        losses = []
        for tokens, labels in train_loader:
            optimizer.zero_grad()
            loss = criterion(model(tokens), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        scheduler.step()
        model.eval()
        with torch.inference_mode():
            hits = sum((model(x).argmax(-1) == y).sum().item() for x, y in val_loader)
        print(
            f"| epoch {epoch} | loss {torch.stack(losses).mean():.6f} "
            f"| val acc {hits / len(val_set):.2%} | lr {scheduler.get_last_lr()[0]:.5f}"
        )


if __name__ == "__main__":
    main()
