"""The program of a rank that runs whatever the tests send it, so that they share its start-up."""

import dataclasses
import pickle
import sys
import traceback
import warnings
from multiprocessing.connection import Client
from pathlib import Path

import cloudpickle
import torch

import labkit as lk
from labkit.runtime import barrier
from labkit.runtime.settings import Settings, settings


def serve():
    sys.path.append(str(Path(__file__).parents[2]))
    with Client(sys.argv[1]) as tests:
        tests.send(lk.communication.get_rank())
        own_gpu = lk.communication.get_rank() % max(torch.accelerator.device_count(), 1)
        while True:
            target, request = tests.recv(), tests.recv_bytes()
            fresh = Settings(device_target=target, device_id=own_gpu)
            for name, value in dataclasses.asdict(fresh).items():
                setattr(settings, name, value)
            lk.reset_auto_parallel_context()
            lk.communication.release()
            lk.set_seed(0)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    result = pickle.loads(request)()
                except BaseException as error:
                    error.add_note(traceback.format_exc())
                    result = error
            tests.send_bytes(cloudpickle.dumps((result, [str(each.message) for each in caught])))
            barrier.leave()


if __name__ == "__main__":
    serve()
