"""The volumes that hold the services' data. Their keeper is a lab, or else one sandbox, with which they go."""

from patchlab.context import Context
from patchlab.engine.container_request import LAB_LABEL, ContainerRequest, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import ensure_gateway_image

_KEEPER_LABEL = "patchlab.data"


def lab_keeper(lab_id: str) -> str:
    return f"patchlab-{lab_id}"


def ensure_volume(engine: Engine, keeper: str, owner: str, data: str) -> str:
    if not engine.volumes.exists(name := f"{keeper}-data-{data}"):
        engine.volumes.create(name, {LAB_LABEL: owner, _KEEPER_LABEL: keeper})
    return name


def data_of(engine: Engine, keeper: str) -> dict[str, str]:
    """Each volume's name, by what identifies its data."""
    names = [name for name, labels in engine.volumes.listing().items() if labels.get(_KEEPER_LABEL) == keeper]
    return {name.rpartition("-")[2]: name for name in names}


def remove_data(engine: Engine, keeper: str) -> None:
    for name in data_of(engine, keeper).values():
        engine.volumes.remove(name)


def copy_data(context: Context, volumes: dict[str, str], lab_id: str) -> None:
    """Give a lab a copy of these volumes, which no running service may be using."""
    engine, keeper = context.engine, lab_keeper(lab_id)
    mounts = [VolumeMount(name, f"/from/{data}") for data, name in volumes.items()]
    mounts += [VolumeMount(ensure_volume(engine, keeper, lab_id, data), f"/to/{data}") for data in volumes]
    script = 'for one; do cp -a "/from/$one/." "/to/$one" || exit; done'
    image = ensure_gateway_image(context, rebuild=False)
    request = ContainerRequest(
        f"{keeper}-copier", lab_id, image, ["sh", "-c", script, "cp", *volumes], "0", volumes=mounts
    )
    with engine.containers.temporary(request):
        engine.containers.start(request.name)
        engine.containers.wait(request.name, cancellable=True)
        if not (state := engine.containers.state(request.name)) or state.exit_code:
            raise PatchlabError(
                "data_not_copied",
                "The services' data could not be copied.",
                "Check that Podman's storage has room for it.",
                details=b"".join(engine.containers.output(request.name))[-2000:].decode(errors="replace"),
            )
