"""The default method: a model's weighted consensus with independent references, and its own confidence."""

from .method import Weighted

METHODS = [Weighted()]
