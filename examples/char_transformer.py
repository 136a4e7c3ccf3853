"""A small transformer that predicts the next character of a text, and then writes some.

By default it reads the help topics that come with Python, (c) the Python Software Foundation.
"""

import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg

CONTEXT, WIDTH, HEADS, DEPTH, BATCH = 32, 64, 4, 2, 16
FEWEST_CHARACTERS, MOST_BYTES = 1000, 20_000_000


def network(vocabulary: int, library: Any = mg) -> Any:
    """Pass torch to build the same network in PyTorch."""
    nn, F = library.nn, library.nn.functional

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm = nn.LayerNorm(WIDTH)
            self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
            self.think = nn.Sequential(
                nn.LayerNorm(WIDTH),
                nn.Linear(WIDTH, 4 * WIDTH),
                nn.ReLU(),
                nn.Linear(4 * WIDTH, WIDTH),
            )

        def forward(self, x: Any) -> Any:
            normed = self.norm(x)
            q, k, v = (
                layer(normed).view(*x.shape[:2], HEADS, -1).transpose(1, 2)
                for layer in (self.query, self.key, self.value)
            )
            heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(heads.transpose(1, 2).reshape(x.shape))
            return x + self.think(x)

    class Transformer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.character = nn.Embedding(vocabulary, WIDTH)
            self.place = nn.Embedding(CONTEXT, WIDTH)
            self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH))
            self.head = nn.Linear(WIDTH, vocabulary)

        def forward(self, tokens: Any) -> Any:
            """The next character's logits, with one row for each token."""
            x = self.character(tokens) + self.place(library.arange(tokens.size(1)))
            return self.head(self.blocks(x)).flatten(0, 1)

    return Transformer()


def read(path: Path | None) -> str:
    if path is None:
        from pydoc_data.topics import topics

        return "".join(dict.fromkeys(topics.values()))  # some topics are listed twice
    try:
        if path.stat().st_size > MOST_BYTES:
            sys.exit(f"{path} is too long: the limit is {MOST_BYTES:,} bytes")
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path} as UTF-8 text: {error}")
    if len(text) < FEWEST_CHARACTERS:
        sys.exit(f"{path} has {len(text)} characters, and training needs {FEWEST_CHARACTERS:,}")
    return text


def passages(tokens: np.ndarray, starts: np.ndarray) -> tuple[mg.Tensor, mg.Tensor]:
    """The CONTEXT tokens from each start, and the token that follows each of them."""
    places = starts[:, None] + np.arange(CONTEXT)
    return mg.tensor(tokens[places]), mg.tensor(tokens[places + 1].ravel())


def bigram_loss(seen: np.ndarray, x: mg.Tensor, following: mg.Tensor, vocabulary: int) -> float:
    """The cross-entropy of guessing from the last character alone, by smoothed counts."""
    counts = np.full((vocabulary, vocabulary), 0.1, np.float32)
    np.add.at(counts, (seen[:-1], seen[1:]), 1)
    q = counts[x.numpy().ravel(), following.numpy()] / counts.sum(1)[x.numpy().ravel()]
    return float(-np.log(q).mean())


@mg.no_grad()
def sample(model: mg.nn.Module, tokens: list[int], count: int) -> list[int]:
    for _ in range(count):
        logits = model(mg.tensor([tokens[-CONTEXT:]]))[-1]
        tokens = [*tokens, mg.multinomial((logits / 0.8).softmax(0), 1).item()]
    return tokens[-count:]


if __name__ == "__main__":
    import matplotlib.pyplot as plt
    from training import command_line, plot_losses, save, train

    sys.stdout.reconfigure(errors="backslashreplace")  # the text may be in any script
    parser = command_line(__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="a UTF-8 text file of your own")
    arguments = parser.parse_args()
    text = read(arguments.text)
    number = {character: i for i, character in enumerate(sorted(set(text)))}
    seen, unseen = np.split([number[character] for character in text], [len(text) * 9 // 10])

    mg.manual_seed(0)
    model = network(len(number)).float()
    # On a short text, more than a few passes would only learn it by heart.
    steps = min(300 if arguments.quick else 4000, max(6 * len(seen) // (BATCH * CONTEXT), 30))
    starts = mg.randint(len(seen) - CONTEXT, (steps, BATCH)).numpy()
    optimizer = mg.optim.AdamW(model.parameters(), 0.006)
    losses = train(model, (passages(seen, row) for row in starts), optimizer, steps)

    spacing = max(CONTEXT, len(unseen) // 500)
    x, following = passages(unseen, np.arange(0, len(unseen) - CONTEXT, spacing))
    with mg.no_grad():
        loss = mg.nn.functional.cross_entropy(model(x), following).item()
    baseline = bigram_loss(seen, x, following, len(number))
    print(f"Held-out cross-entropy, in nats: transformer {loss:.3f}, bigram {baseline:.3f}\n")
    characters = list(number)
    print("".join(characters[i] for i in sample(model, seen[:CONTEXT].tolist(), 400)), "\n")

    figure, panel = plt.subplots(figsize=(6, 3.8), layout="constrained")
    panel.axhline(baseline, color="C1", linestyle="--", label="bigram, held out")
    panel.plot(steps, loss, "o", color="C2", label="transformer, held out")
    plot_losses(panel, losses)
    save(figure, "char_transformer")
