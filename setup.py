import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithRecipe(build_py):
    """Put the scripts in the wheel, for `uncertain-age install-recipe`."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            recipe = Path(self.build_lib, "uncertain_age", "recipe")
            shutil.rmtree(recipe, ignore_errors=True)
            for pattern in ("*.sh", "conf/*", "local/*.sh", "steps/**/*.sh", "egs/*/run.sh"):
                for path in Path().glob(pattern):
                    (recipe / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, recipe / path)


setup(
    cmdclass={"build_py": BuildWithRecipe},
    packages=find_packages(include=["uncertain_age*"]),
    package_data={"uncertain_age": ["py.typed", "report/*.html", "bundled/*/*"]},
    extras_require={"encoder": ["transformers>=5,<6"]},
    # The ranges that the code is written for; requirements.txt pins the versions that are tested.
    install_requires=[
        "av>=14",
        "desphere>=0.1.1,<0.2",
        "filelock>=3.12",
        "jinja2>=3.1,<4",
        "kaldiio>=2.18,<3",
        "lhotse>=1.33,<2",
        "matplotlib>=3.8,<4",
        "numba>=0.61",
        "numpy>=2,<3",
        "pyyaml>=6,<7",
        "rapidfuzz>=3,<5",
        "safetensors>=0.4",
        "scipy>=1.13,<2",
        "soundfile>=0.13",
        "soxr>=0.5",
        "threadpoolctl>=3.5",
        "torch>=2.13,<3",
        "tqdm>=4.66,<5",
        "urllib3>=2",  # lhotse imports it without declaring it
    ],
)
