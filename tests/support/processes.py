from contextlib import suppress

import psutil


def descendants(running):
    return psutil.Process(running.process.pid).children(recursive=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
