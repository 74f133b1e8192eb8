"""Worker threads that exist only while there is work.

The standard pool keeps idle threads for good, cannot be stopped from a finaliser, and finishes its queue at exit.
"""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixfeed.rendering.workspace import Workspace

IDLE_SECONDS = 0.25


class Task:
    """`work` is given the thread's workspace, and a function that says whether to give up."""

    def __init__(self, work: Callable[["Workspace", Callable[[], bool]], None]) -> None:
        self.work = work
        self.error: BaseException | None = None
        self.running = threading.Lock()
        self.running.acquire()


class _Shared:
    """What the threads hold. They do not hold the crew, so dropping it stops them."""

    def __init__(self, size: int) -> None:
        self.tasks: SimpleQueue[Task | None] = SimpleQueue()
        self.threads: list[threading.Thread | None] = [None] * size
        self.stopped, self.process = False, os.getpid()

    def serve(self, workspace: "Workspace") -> None:
        try:
            while (task := self.tasks.get(timeout=IDLE_SECONDS)) and not self.stopped:
                try:
                    task.work(workspace, lambda: self.stopped)
                except BaseException as error:
                    task.error = error
                task.work = _nothing  # Its buffers are no longer ours to keep.
                task.running.release()
        except Empty:
            pass

    def stop(self) -> None:
        """This takes no lock, since the garbage collector may call it on any thread at any time."""
        self.stopped = True
        if self.process == os.getpid():
            threads = [thread for thread in self.threads if thread and thread.is_alive()]
            for _ in threads:
                self.tasks.put(None)
            if threading.current_thread() not in threads:
                for thread in threads:
                    thread.join()


def _nothing(*_: object) -> None:
    pass


class Crew:
    """Runs tasks in the order given, on up to `size` threads. One thread at a time submits and waits."""

    def __init__(self, size: int) -> None:
        self._shared = _Shared(size)
        self._workspaces: list[Workspace] = []
        self.stop: Callable[[], object] = weakref.finalize(self, self._shared.stop)
        """Drop the waiting tasks and join the threads. It also runs at exit."""

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, which has none of the threads."""
        return self._shared.process != os.getpid()

    @property
    def tally(self) -> Counter[str]:
        return sum((Counter(dict(workspace.tally)) for workspace in self._workspaces), Counter())

    def submit(self, work: Callable[["Workspace", Callable[[], bool]], None]) -> Task:
        self._check_not_stopped()
        self._shared.tasks.put(task := Task(work))
        self._hire(1)
        return task

    def wait(self, task: Task) -> None:
        """Return when the task is done, or raise what it raised."""
        while not task.running.acquire(timeout=IDLE_SECONDS / 4):
            self._check_not_stopped()
            self._hire(self._shared.tasks.qsize())  # A thread may have left just as work came.
        task.running.release()
        self._check_not_stopped()  # A task that was told to give up is done, but incomplete.
        if task.error:
            raise task.error

    def _check_not_stopped(self) -> None:
        if self._shared.stopped:
            raise RuntimeError("The loader was closed during this pass. Start a new one")

    def _hire(self, count: int) -> None:
        from pixfeed.rendering.workspace import Workspace

        for i, thread in enumerate(self._shared.threads):
            if count > 0 and not (thread and thread.is_alive()):
                if i == len(self._workspaces):
                    self._workspaces.append(Workspace())
                thread = threading.Thread(
                    target=self._shared.serve, args=[self._workspaces[i]], name=f"pixfeed-{i}", daemon=True
                )
                self._shared.threads[i], count = thread, count - 1
                thread.start()
