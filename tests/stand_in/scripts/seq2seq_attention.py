"""GRU encoder-decoder with additive attention that learns to reverse digit strings."""

import math
import random

import torch
import torch.nn as nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

SEED = 99
random.seed(SEED)
torch.manual_seed(SEED)
PAD_IDX, SOS_IDX, EOS_IDX, VOCAB, EMB_DIM, HID_DIM = 0, 1, 2, 13, 12, 24


def make_batch(n):
    seqs = [[random.randrange(3, VOCAB) for _ in range(random.randint(3, 6))] for _ in range(n)]
    src = pad_sequence([torch.LongTensor(s) for s in seqs])
    trg = pad_sequence([torch.LongTensor([SOS_IDX] + s[::-1] + [EOS_IDX]) for s in seqs])
    return src, torch.tensor([len(s) for s in seqs]), trg


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCAB, EMB_DIM, padding_idx=PAD_IDX)
        self.encoder = nn.GRU(EMB_DIM, HID_DIM, bidirectional=True)
        self.bridge = nn.Linear(HID_DIM * 2, HID_DIM)
        self.attn = nn.Linear(HID_DIM * 3, HID_DIM)
        self.v = nn.Linear(HID_DIM, 1, bias=False)
        self.decoder = nn.GRUCell(EMB_DIM + HID_DIM * 2, HID_DIM)
        self.fc_out = nn.Linear(HID_DIM * 3, VOCAB)

    def attend(self, hidden, memory, mask):
        # memory = [batch size, src len, hid dim * 2]
        query = hidden.unsqueeze(1).expand(-1, memory.shape[1], -1)
        energy = self.v(torch.tanh(self.attn(torch.cat((query, memory), dim=2)))).squeeze(2)
        weights = energy.masked_fill(mask == 0, -1e10).softmax(dim=1)
        return torch.bmm(weights.unsqueeze(1), memory).squeeze(1)

    def forward(self, src, src_len, trg, teacher_forcing_ratio=0.7):
        # src = [src len, batch size]
        packed = pack_padded_sequence(self.embedding(src), src_len.cpu(), enforce_sorted=False)
        memory, hidden = self.encoder(packed)
        memory = pad_packed_sequence(memory)[0].permute(1, 0, 2)
        hidden = torch.tanh(self.bridge(torch.cat((hidden[-2], hidden[-1]), dim=1)))
        outputs = torch.zeros(*trg.shape, VOCAB).to(src.device)
        token = trg[0]
        for t in range(1, trg.shape[0]):
            context = self.attend(hidden, memory, (src != PAD_IDX).t())
            hidden = self.decoder(torch.cat((self.embedding(token), context), dim=1), hidden)
            output = self.fc_out(torch.cat((hidden, context), dim=1))
            outputs[t] = output
            token = trg[t] if random.random() < teacher_forcing_ratio else output.argmax(1)
        return outputs


model = Seq2Seq()
print(f"{sum(p.numel() for p in model.parameters() if p.requires_grad):,} trainable parameters")
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
criterion = nn.CrossEntropyLoss(ignore_index=PAD_IDX)

for step in range(1, 19):
    src, src_len, trg = make_batch(16)
    optimizer.zero_grad()
    loss = criterion(model(src, src_len, trg)[1:].view(-1, VOCAB), trg[1:].view(-1))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    if step % 3 == 0:
        print(f"Step: {step:02} | loss: {loss.item():.6f} | PPL: {math.exp(loss.item()):7.3f}")

model.eval()
with torch.no_grad():
    src, src_len, trg = make_batch(1)
    print(src[:, 0].tolist(), "->", model(src, src_len, trg, 0)[1:, 0].argmax(-1).tolist())
