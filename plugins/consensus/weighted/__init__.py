"""The default method: what trusted, independent references say of a model, and what it says of itself."""

from .method import Weighted

METHODS = [Weighted()]
