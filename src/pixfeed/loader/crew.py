"""Worker threads that exist only while there is work.

The standard pool keeps idle threads for good, cannot be stopped from a finaliser, and finishes its queue at exit.
"""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic, sleep
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixfeed.rendering.workspace import Workspace

IDLE_SECONDS = 0.25
STOP_SECONDS = 0.5  # A thread that is stuck in a huge image or a dead mount is left to end by itself.
FORK_SECONDS = 2.0


class Task:
    """`work` is given the thread's workspace, and a function that says whether to give up."""

    def __init__(self, work: Callable[[Workspace, Callable[[], bool]], None]) -> None:
        self.work = work
        self.error: BaseException | None = None
        self.running = threading.Lock()
        self.running.acquire()


class _ForkGuard:
    """Makes a fork wait for running tasks. The child would find any lock that they hold, as in an import, stuck."""

    def __init__(self) -> None:
        self.busy: set[int] = set()
        self.forking: set[int] = set()

    def enter(self, is_awaited: bool) -> None:
        self.busy.add(thread := threading.get_ident())
        while self.forking and not is_awaited:
            self.busy.discard(thread)
            sleep(0.001)
            self.busy.add(thread)

    def leave(self) -> None:
        self.busy.discard(threading.get_ident())

    def before_fork(self) -> None:
        self.forking.add(thread := threading.get_ident())
        deadline = monotonic() + FORK_SECONDS
        while self.busy - {thread} and monotonic() < deadline:
            sleep(0.001)

    def after_fork(self) -> None:
        self.forking.discard(threading.get_ident())


_guard = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_guard.before_fork, after_in_parent=_guard.after_fork, after_in_child=lambda: _ForkGuard.__init__(_guard)
    )


class _Shared:
    """What the threads hold. They do not hold the crew, so dropping it stops them."""

    def __init__(self, size: int, is_awaited: bool) -> None:
        self.tasks: SimpleQueue[Task | None] = SimpleQueue()
        self.threads: list[threading.Thread | None] = [None] * size
        self.serving: set[int] = set()
        self.stopped, self.process, self.is_awaited = False, os.getpid(), is_awaited

    def serve(self, workspace: Workspace) -> None:
        self.serving.add(thread := threading.get_ident())
        try:
            while (task := self.tasks.get(timeout=IDLE_SECONDS)) and not self.stopped:
                _guard.enter(self.is_awaited)
                try:
                    task.work(workspace, lambda: self.stopped)
                except BaseException as error:
                    task.error = error
                task.work = _nothing  # Its buffers are no longer ours to keep.
                _guard.leave()
                task.running.release()
        except Empty:
            pass
        finally:
            self.serving.discard(thread)

    def stop(self) -> None:
        """This takes no lock, since the garbage collector may call it on any thread at any time."""
        self.stopped = True
        if self.process == os.getpid():
            threads = [thread for thread in self.threads if thread and thread.is_alive()]
            for _ in threads:
                self.tasks.put(None)
            if threading.current_thread() not in threads:
                deadline = monotonic() + STOP_SECONDS
                for thread in threads:
                    thread.join(max(deadline - monotonic(), 0))


def _nothing(*_: object) -> None:
    pass


class Crew:
    """Runs tasks in the order given, on up to `size` threads.

    With `arena_bytes` it is a crew of readers: its threads need little memory, and another crew's tasks wait for them.
    """

    def __init__(self, size: int, arena_bytes: int | None = None) -> None:
        self._shared, self._arena_bytes = _Shared(size, is_awaited=arena_bytes is not None), arena_bytes
        self._workspaces: list[Workspace] = []
        self._hiring = threading.Lock()
        self.limit = size
        """No thread beyond so many is started."""
        self.stop: Callable[[], object] = weakref.finalize(self, self._shared.stop)
        """Drop the waiting tasks and join the threads. It also runs at exit."""

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, which has none of the threads."""
        return self._shared.process != os.getpid()

    @property
    def tally(self) -> Counter[str]:
        return sum((Counter(dict(workspace.tally)) for workspace in self._workspaces), Counter())

    def submit(self, work: Callable[[Workspace, Callable[[], bool]], None]) -> Task:
        self.check_not_stopped()
        self._shared.tasks.put(task := Task(work))
        self._hire(1)
        return task

    def wait(self, task: Task) -> None:
        """Return when the task is done, or raise what it raised."""
        while not task.running.acquire(timeout=IDLE_SECONDS / 4):
            self.check_not_stopped()
            self._hire(self._shared.tasks.qsize())  # A thread may have left just as work came.
        task.running.release()
        self.check_not_stopped()  # A task that was told to give up is done, but incomplete.
        if task.error:
            raise task.error

    def check_not_stopped(self) -> None:
        if self._shared.stopped:
            raise RuntimeError("The loader was closed during this pass. Start a new one")

    def _hire(self, count: int) -> None:
        if len(self._shared.serving) >= self.limit:
            return
        with self._hiring:
            for i, thread in enumerate(self._shared.threads[: self.limit]):
                if count > 0 and not (thread and thread.is_alive()):
                    if i == len(self._workspaces):
                        self._workspaces.append(self._new_workspace())
                    name = f"pixfeed-{'reader-' * self._shared.is_awaited}{i}"
                    thread = threading.Thread(None, self._shared.serve, name, [self._workspaces[i]], daemon=True)
                    self._shared.threads[i], count = thread, count - 1
                    thread.start()

    def _new_workspace(self) -> Workspace:
        from pixfeed.rendering.memory import aligned_bytes
        from pixfeed.rendering.workspace import Workspace

        workspace = Workspace()
        if self._arena_bytes:
            workspace.arena = aligned_bytes(self._arena_bytes)
        return workspace
