"""Runs several trainers as threads of the test's process."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import braid


def together(count, train, **settings):
    """Calls train(rank, communicator) for each of a new job's trainers, none yet started, and returns the results by rank."""
    with braid.serve() as shard, ThreadPoolExecutor(count) as pool:
        crew = [braid.Communicator(shard.addr, "test", min_trainers=count, **settings) for _ in range(count)]
        futures = [pool.submit(train, rank, communicator) for rank, communicator in enumerate(crew)]
        try:
            for future in as_completed(futures, timeout=240):
                future.result()
        finally:
            for communicator in crew:  # which ends the waits of the others, if one has failed
                communicator.stop()
        return [future.result() for future in futures]
