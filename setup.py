"""Compile every Cython module of the package. The metadata is in pyproject.toml."""

import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march and no -ffast-math: the kernels choose their instruction set at run time, and need inf.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=fast"]
HEADERS = [path.as_posix() for path in sorted(Path("skcrf").rglob("*.h"))]

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[source.parent.as_posix(), "skcrf/_simd"],
        depends=HEADERS,
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("skcrf").rglob("*.pyx"))
]
setup(
    ext_modules=cythonize(extensions, build_dir="build", language_level=3),
    options={"build_ext": {"parallel": True}},
)
