"""Lists that are made while other commands remove what is in them."""

from concurrent.futures import ThreadPoolExecutor

from patchlab.engine import volumes


def test_volumes_are_listed_while_others_are_removed():
    names = [f"patchlab-listed-{number}" for number in range(60)]
    for name in names:
        volumes.create(name, {})
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(lambda: [volumes.remove(name) for name in names[1:]])
        while not removal.done():
            assert names[0] in volumes.listing()
    assert list(volumes.listing()) == names[:1]
    volumes.remove(names[0])
