"""The limit on BLAS threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from bayes_sysid.support import threads
from tests.processes import python

OVERLAP = """
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
import scipy.linalg
from threadpoolctl import ThreadpoolController
from bayes_sysid.support.threads import one_blas_thread

blas = ThreadpoolController().select(user_api="blas")
def show():
    print(*{library["num_threads"] for library in blas.info()})

blas.limit(limits=3)
with one_blas_thread():
    with one_blas_thread():
        pass
    show()
show()
first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
blocks = {first: ExitStack(), second: ExitStack()}
for pool in blocks:
    pool.submit(lambda: (blocks[pool].enter_context(one_blas_thread()), show())).result()
first.submit(blocks[first].close).result()
second.submit(show).result()
second.submit(blocks[second].close).result()
show()
"""


def test_the_limit_holds_until_the_last_thread_leaves():
    # In a process of its own, since every test runs under the limit.
    assert python(OVERLAP).stdout.split() == list("131113")


class OpenMP(threading.local):
    """A library with a limit for each thread."""

    user_api, internal_api, threading_layer, prefix, filepath = "blas", "openblas", "openmp", "libblas", "libblas.so"
    num_threads = 4

    def set_num_threads(self, count):
        self.num_threads = count

    def info(self, **options):
        return {name: getattr(self, name) for name in ("user_api", "prefix", "filepath", "num_threads")}


def test_a_limit_for_each_thread_is_set_and_restored_in_each(monkeypatch):
    library, controller = OpenMP(), ThreadpoolController()
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(threads, "_libraries", threads._libraries.__wrapped__)

    def work():
        with threads.one_blas_thread():
            inside = library.num_threads
        return inside, library.num_threads

    with ThreadPoolExecutor(1) as pool:  # while this thread is inside the limit too
        assert pool.submit(work).result() == (1, 4)
