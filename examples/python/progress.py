"""The progress bar and the loss plot that the training examples share."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure
from tqdm import tqdm


def follow(losses: Iterable[float], steps: int, plot: Path) -> None:
    """Runs a training loop that yields the loss of each step, and plots those."""
    history: list[float] = []
    for loss in (bar := tqdm(losses, total=steps, unit="step")):
        history.append(loss)
        bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)

    figure = Figure(figsize=(7, 4), layout="tight")
    axes = figure.subplots()
    axes.semilogy(history, linewidth=0.5)
    axes.set(xlabel="step", ylabel="loss")
    figure.savefig(plot)
    print(f"wrote {plot}")
