"""Podman, as the rest of Patchlab sees it."""

from functools import cached_property

from patchlab.context import Context
from patchlab.engine.capacity import Machine, cached_machine
from patchlab.engine.commands import Commands
from patchlab.engine.connection import connect
from patchlab.engine.containers import Containers
from patchlab.engine.images import Images
from patchlab.engine.volumes import Volumes


class Engine:
    def __init__(self, context: Context) -> None:
        self.connection = connect(context)
        self.containers = Containers(self.connection)
        self.commands = Commands(self.connection)
        self.images = Images(self.connection)
        self.volumes = Volumes(self.connection)

    @cached_property
    def machine(self) -> Machine:
        return cached_machine(self.connection)

    def close(self) -> None:
        self.images.use.release()
        self.connection.api.close()
