"""An MLP that reads 8x8 handwritten digits.

The data ships with scikit-learn: Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak,
from the UCI Machine Learning Repository.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from training import command_line, held_out, plot_mistakes, train_epochs

import minigrad as mg
from minigrad import nn
from minigrad.utils.data import DataLoader, TensorDataset

quick = command_line(__doc__).parse_args().quick
mg.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
split = train_test_split(pixels / 16, digits, random_state=0, stratify=digits)
x, x_test, labels, labels_test = map(mg.tensor, split)
loader = DataLoader(TensorDataset(x, labels), batch_size=32, shuffle=True)

model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
losses = train_epochs(model, loader, mg.optim.AdamW(model.parameters(), 0.01), 20 if quick else 60)
accuracy, predicted = held_out(model, x_test, labels_test)
plot_mistakes("digits_mlp", losses, x_test.view(-1, 8, 8), labels_test, predicted)
