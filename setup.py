from setuptools import find_packages, setup

setup(
    packages=find_packages(include=["uncertain_age*"]),
    package_data={"uncertain_age": ["py.typed", "report/page.html"]},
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
        "safetensors>=0.4",
        "scipy>=1.13,<2",
        "soundfile>=0.13",
        "soxr>=0.5",
        "torch>=2.13,<3",
        "tqdm>=4.66,<5",
        "urllib3>=2",  # lhotse imports it without declaring it
    ],
)
