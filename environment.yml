# From a checkout: conda env create --file environment.yml && conda activate asvfi
name: asvfi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - matplotlib-base>=3.9
  - mpi4py>=4.1
  - mpich>=4.3
  - netcdf4>=1.7
  - numpy>=2.0
  - scikit-learn>=1.6
  - scipy>=1.15
  - sympy>=1.13
  - xarray>=2025.1
  - pip
  - pip:
      - . # asvfi, with Snakemake and its Slurm plugin, which conda-forge lacks
