import multiprocessing


def live_workers():
    """Leave out joblib's, which it keeps after other tests have used them."""
    return [each for each in multiprocessing.active_children() if "Loky" not in each.name]
