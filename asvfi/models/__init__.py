"""The model declaration, its derivatives, and the built-in models."""
