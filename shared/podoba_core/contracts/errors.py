"""Exception classes that keep their type across queues and HTTP."""


class PodobaError(Exception):
    """The base class of Podoba's errors.

    Attributes
    ----------
    status : int
        The HTTP status of the error response.
    code : str
        Identifies the class in a serialized error; see `build_error`.
    """

    status = 500
    code = "internal"


class Invalid(PodobaError):
    """The request is invalid, and repeating it unchanged will fail again."""

    status = 422
    code = "invalid"


class BadImage(Invalid):
    """The file cannot be decoded as an image."""

    code = "bad-image"


class TooLarge(Invalid):
    """The request or the image exceeds a size limit."""

    status = 413
    code = "too-large"


class Unauthorized(PodobaError):
    """The request has no valid API key."""

    status = 401
    code = "unauthorized"


class Forbidden(PodobaError):
    """The caller is not permitted to do this."""

    status = 403
    code = "forbidden"


class OutsideRoots(Forbidden):
    """The path is outside the directories that the server may read."""

    code = "outside-roots"


class NotFound(PodobaError):
    """The requested resource does not exist."""

    status = 404
    code = "not-found"


class NotExtracted(PodobaError):
    """The query needs a descriptor that the collection or the image does not have yet."""

    status = 409
    code = "not-extracted"


class Conflict(PodobaError):
    """The request conflicts with the current state of the resource."""

    status = 409
    code = "conflict"


class Busy(PodobaError):
    """A limit on load is exceeded, and nothing was changed. Retry after `retry_after_seconds`."""

    status = 429
    code = "busy"
    retry_after_seconds: float = 2


class Unavailable(PodobaError):
    """A required service or store is unavailable. The same request may succeed later."""

    status = 503
    code = "unavailable"


class Unreachable(Unavailable):
    """No gateway responded."""

    code = "unreachable"


class LibraryHeld(Unavailable):
    """Another process has the library's index open."""

    code = "library-held"


class FilterWarning(UserWarning):
    """A condition in a listing's filter is inconsistent with the collection's images."""


def _list_error_classes(base: type[PodobaError]) -> list[type[PodobaError]]:
    """Return `base` and all of its direct and indirect subclasses."""
    error_classes = [base]
    for subclass in base.__subclasses__():
        error_classes += _list_error_classes(subclass)
    return error_classes


def build_error(code: str, detail: str) -> PodobaError:
    """Reconstruct a serialized error. An unknown `code` gives a plain `PodobaError`."""
    for error_class in _list_error_classes(PodobaError):
        if error_class.code == code:
            return error_class(detail)
    return PodobaError(detail)
