# From a checkout: conda env create --file environment.yml && conda activate asvfi
name: asvfi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - c-compiler # Snakemake needs `immutables`, which has no wheel for this Python.
  - pip
  - pip:
      - . # With mpi4py from PyPI, so that MPI4PY_LIBMPI can point it at a site's own MPI.
