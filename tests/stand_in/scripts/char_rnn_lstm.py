"""Character LSTM trained with truncated backpropagation through time."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

np.random.seed(0)
torch.manual_seed(0)
train_on_gpu = torch.cuda.is_available()

text = "the tide comes in and the tide goes out, the gulls fly over the harbour. " * 10
chars = sorted(set(text))
char2int = {ch: ii for ii, ch in enumerate(chars)}
encoded = np.array([char2int[ch] for ch in text])


def get_batches(arr, batch_size, seq_length):
    arr = arr[: len(arr) // batch_size * batch_size].reshape((batch_size, -1))
    for n in range(0, arr.shape[1] - seq_length, seq_length):
        yield arr[:, n : n + seq_length], arr[:, n + 1 : n + seq_length + 1]


class CharRNN(nn.Module):
    def __init__(self, n_chars, n_hidden=32, n_layers=2):
        super().__init__()
        self.n_hidden, self.n_layers = n_hidden, n_layers
        self.embed = nn.Embedding(n_chars, 12)
        self.lstm = nn.LSTM(12, n_hidden, n_layers, dropout=0.1, batch_first=True)
        self.fc = nn.Linear(n_hidden, n_chars)

    def forward(self, x, hidden):
        out, hidden = self.lstm(self.embed(x), hidden)
        return self.fc(out.contiguous().view(-1, self.n_hidden)), hidden

    def init_hidden(self, batch_size):
        weight = next(self.parameters())
        shape = (self.n_layers, batch_size, self.n_hidden)
        return weight.new_zeros(shape), weight.new_zeros(shape)


net = CharRNN(len(chars))
print(net)
if train_on_gpu:
    net.cuda()
opt = torch.optim.RMSprop(net.parameters(), lr=0.01)
criterion = nn.CrossEntropyLoss()

for e in range(5):
    h = net.init_hidden(8)
    for x, y in get_batches(encoded, 8, 18):
        inputs, targets = torch.from_numpy(x), torch.from_numpy(y)
        if train_on_gpu:
            inputs, targets = inputs.cuda(), targets.cuda()
        h = tuple(each.detach() for each in h)
        net.zero_grad()
        output, h = net(inputs, h)
        loss = criterion(output, targets.reshape(-1).long())
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 5)
        opt.step()
    print(f"Epoch: {e + 1}/5...", f"loss: {loss.item():.6f}")

net.cpu().eval()
result, h = "t", net.init_hidden(1)
for _ in range(40):
    out, h = net(torch.tensor([[char2int[result[-1]]]]), h)
    p, top_ch = F.softmax(out, dim=1).data.topk(3)
    p = p.numpy().squeeze()
    result += chars[np.random.choice(top_ch.numpy().squeeze(), p=p / p.sum())]
print(result)
