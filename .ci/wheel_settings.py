"""Check the cibuildwheel settings of every platform with its own code, without building a wheel.

Run it from the root of a clone, with alsrec installed.
"""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from cibuildwheel.options import BuildOptions, CommandLineArguments, Options
from cibuildwheel.platforms import ALL_PLATFORM_MODULES, get_build_identifiers
from cibuildwheel.util.file import copy_test_sources

#: What the runners of .github/workflows/wheels.yml build.
ARCHITECTURES = {"linux": "x86_64 aarch64", "macos": "x86_64 arm64", "windows": "AMD64"}


def builds(platform: str) -> list[BuildOptions]:
    arguments = replace(CommandLineArguments.defaults(), archs=ARCHITECTURES[platform])
    options = Options(platform, arguments, env={})
    selected = options.globals.build_selector, options.globals.architectures
    identifiers = get_build_identifiers(ALL_PLATFORM_MODULES[platform], *selected)
    assert identifiers, f"No wheel would be built for {platform}."
    options.check_for_invalid_configuration(identifiers)
    print(*identifiers)
    return [options.build_options(identifier) for identifier in identifiers]


def check_environment(build: BuildOptions, platform: str) -> None:
    with tempfile.TemporaryDirectory() as tools:
        (sw_vers := Path(tools, "sw_vers")).write_text("#!/bin/sh\necho 15.7.1\n")
        sw_vers.chmod(0o755)
        variables = build.environment.as_dictionary({"PATH": f"{tools}:{os.defpath}"})
    if platform == "macos":
        assert variables["MACOSX_DEPLOYMENT_TARGET"] == "15.0", variables


def check_test_sources(sources: tuple[str, ...]) -> None:
    """Run the tests that look for files, where there are only those that cibuildwheel copies."""
    tests = [path for path in Path("tests").rglob("test_*.py") if b"__file__" in path.read_bytes()]
    with tempfile.TemporaryDirectory() as folder:
        copy_test_sources(list(sources), Path(), Path(folder))
        subprocess.run(["pytest", "-q", *tests], cwd=folder, check=True)


if __name__ == "__main__":
    all_sources = set()
    for platform in ARCHITECTURES:
        for build in builds(platform):
            check_environment(build, platform)
            all_sources.add(tuple(build.test_sources))
    for sources in all_sources:
        check_test_sources(sources)
