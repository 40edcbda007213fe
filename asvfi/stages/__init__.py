"""One function a rule: datasets in, dataset out."""
