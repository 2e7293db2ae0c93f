"""A generated scan for the Sample Data module. It ships with the extension, so nothing is downloaded."""

import hashlib
from pathlib import Path

from slicer.i18n import tr as _

NAME = "HMRFPhantom"


def register(resources: Path) -> None:
    import SampleData

    path = (resources / f"{NAME}.nrrd").resolve()
    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=_("HMRF Level Set"),
        sampleName=NAME,
        uris=path.as_uri(),
        fileNames=path.name,
        nodeNames=NAME,
        checksums="SHA256:" + hashlib.sha256(path.read_bytes()).hexdigest(),  # Slicer may have cached an older one
        thumbnailFileName=str(resources / "Icons" / f"{NAME}.png"),
    )
