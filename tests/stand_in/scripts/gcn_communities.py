"""Semi-supervised node classification with a two-layer graph convolutional network."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn import Module, Parameter

np.random.seed(42)
torch.manual_seed(42)


def load_data(n=60, n_class=3, n_feat=10):
    labels = np.arange(n) % n_class
    prob = np.where(labels[:, None] == labels[None, :], 0.25, 0.02)
    upper = np.triu(np.random.rand(n, n) < prob, 1)
    edges = torch.from_numpy(np.vstack(np.nonzero(upper + upper.T + np.eye(n))))
    inv_sqrt = torch.bincount(edges[0], minlength=n).float().pow(-0.5)
    adj = torch.sparse_coo_tensor(edges, inv_sqrt[edges[0]] * inv_sqrt[edges[1]], (n, n))
    features = np.random.randn(n, n_feat) + np.eye(n_class, n_feat)[labels]
    return adj.coalesce(), torch.FloatTensor(features), torch.LongTensor(labels)


class GraphConv(Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.weight = Parameter(torch.empty(in_features, out_features))
        self.bias = Parameter(torch.empty(out_features))
        self.reset_parameters()

    def reset_parameters(self):
        bound = math.sqrt(6.0 / sum(self.weight.shape))
        self.weight.data.uniform_(-bound, bound)
        self.bias.data.zero_()

    def forward(self, x, adj):
        return torch.sparse.mm(adj, torch.mm(x, self.weight)) + self.bias


class GCN(Module):
    def __init__(self, nfeat, nhid, nclass):
        super().__init__()
        self.gc1 = GraphConv(nfeat, nhid)
        self.gc2 = GraphConv(nhid, nclass)

    def forward(self, x, adj):
        x = F.dropout(self.gc1(x, adj).relu(), 0.5, training=self.training)
        return F.log_softmax(self.gc2(x, adj), dim=1)


adj, features, labels = load_data()
train_mask = torch.zeros(len(labels), dtype=torch.bool)
train_mask[torch.randperm(len(labels))[:18]] = True
model = GCN(features.shape[1], 16, labels.max().item() + 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.03, weight_decay=5e-4)

for epoch in range(15):
    model.train()
    optimizer.zero_grad()
    loss = F.nll_loss(model(features, adj)[train_mask], labels[train_mask])
    loss.backward()
    optimizer.step()
    model.eval()
    correct = model(features, adj).max(1)[1].eq(labels).double()
    print(
        f"Epoch: {epoch + 1:04d}",
        f"loss: {loss.item():.6f}",
        f"acc_test: {correct[~train_mask].mean().item():.4f}",
    )
