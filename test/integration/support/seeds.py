"""Chooses the seeds of a test of random programs from the command line."""

SOAK_COUNT = 20_000


def parametrize_seeds(metafunc, quick_count, list_batches, soak_count=SOAK_COUNT):
    """Runs a test that takes `seeds` once for each of `list_batches(first, count)`."""
    if "seeds" in metafunc.fixturenames:
        option = metafunc.config.getoption
        count = option("--programs") or (soak_count if option("--soak") else quick_count)
        batches = list_batches(option("--first-seed"), count)
        metafunc.parametrize("seeds", batches, ids=lambda batch: f"{batch[0]}-{batch[-1]}")
