"""A Gaussian process with a finite spectral basis, on features that are means over many like blocks of inputs."""
