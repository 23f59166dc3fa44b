"""Infrastructure that all services share: the message bus, blob store, settings and logging."""
