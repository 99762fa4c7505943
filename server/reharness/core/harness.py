from pathlib import Path

from pydantic import BaseModel, ConfigDict

from reharness.core.manifest import Manifest


class Harness(BaseModel):
    """A registered harness at one moment. Evidence holds only while the three hashes stay the same."""

    model_config = ConfigDict(frozen=True, from_attributes=True)

    name: str
    folder: Path
    manifest: Manifest
    live_revision: str
    manifest_hash: str
    cases_hash: str
    hold_suggestions: bool = True  # the runs of schema 0007 were stored without it
    live_python: Path | None = None  # the live revision's interpreter, if the others have another
    reserved_folder: Path | None = None  # where the scorer and the world are read, if not in `folder`
