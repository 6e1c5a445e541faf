"""The tutorial's LeNet-5, for the benchmarks that measure something added to its training."""

import functools

from benchmarks.training import tasks, with_cells

save_images = functools.partial(tasks.save_data, tasks.TASKS["LeNet-5"])
model_and_data = functools.partial(with_cells.model_and_data, tasks.TASKS["LeNet-5"])
