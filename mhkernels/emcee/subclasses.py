"""Tells when a user has changed a method that a faster path would pass by."""


def overrides(instance: object, base: type, name: str) -> bool:
    """Whether a subclass, or the object itself, has replaced this method of `base`."""
    return getattr(getattr(instance, name), "__func__", None) is not getattr(base, name)
