"""Builds the torchmfc command into the package."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommandBuilder(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package, go = Path(self.root), os.environ.get("GO", "go")
        if not shutil.which(go):
            raise RuntimeError(
                "building torchmfc needs Go; installing a wheel does not"
            )
        command = package / "src/torchmfc/bin/torchmfc"
        subprocess.run(
            [go, "build", "-ldflags=-s", "-o", command, "./cmd/torchmfc"],
            cwd=package.parent,
            check=True,
        )
        # The command suits any Python, but only this platform.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
