# From a checkout: conda env create --file environment.yml && conda activate asvfi
name: asvfi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - jinja2>=3.1
  - matplotlib-base>=3.9
  - netcdf4>=1.7
  - numpy>=2.0
  - scikit-learn>=1.6
  - scipy>=1.15
  - sympy>=1.13
  - xarray>=2025.1
  - pip
  - pip:
      - snakemake>=9.27,<10 # conda-forge has no Snakemake.
      - snakemake-executor-plugin-slurm>=2.8,<3
      - mpi4py>=4.1 # From PyPI, so that MPI4PY_LIBMPI can point it at a site's own MPI.
      - mpich>=4.3
      - .
