"""`read_mjcf`: the model of an MJCF file, which can also say what release 0.1 made of that file."""

from functools import partial

from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.reader import Reader
from holonom.formats.mjcf.release_0_1 import as_released
from holonom.formats.xml_files import Tag
from holonom.model.model import Model


def read_mjcf(root: Tag, keyframe: str | int | None) -> Model:
    document = Document(root)
    model = Reader(document, keyframe).read()
    model._released = partial(as_released, document.as_written, keyframe, model.copy())
    return model
