"""Package metadata and requirements come from settings.ini."""

from configparser import ConfigParser
from pathlib import Path
from shutil import copy

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ini = ConfigParser(interpolation=None)
ini.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
settings = ini["DEFAULT"]


def listed(key: str) -> list[str]:
    return settings[key].strip().splitlines()


class BuildWithNotebooks(build_py):
    "Ships the tutorial's notebooks, for `babycl notebooks`."

    def run(self) -> None:
        super().run()
        folder = Path(self.build_lib, "babycl", "experiments")
        folder.mkdir(parents=True, exist_ok=True)
        nbs = Path(__file__).with_name("nbs")
        for path in [*nbs.glob("[0-9][0-9]_*.ipynb"), nbs / "method.svg"]:
            copy(path, folder)


setup(
    description=settings["description"],
    author=settings["author"],
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=listed("requirements"),
    extras_require={
        key.split("_")[0]: listed(key) for key in settings if key.endswith("_requirements")
    },
    entry_points={
        "console_scripts": listed("console_scripts"),
        "nbdev": ["babycl = babycl._modidx:d"],
    },
    packages=find_packages(include=["babycl", "babycl.*"]),
    package_data={"babycl": ["py.typed"]},
    cmdclass={"build_py": BuildWithNotebooks},
)
