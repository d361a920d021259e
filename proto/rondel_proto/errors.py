"""Rondel's errors as gRPC status codes, in both directions."""

import grpc

from rondel_core import errors

_CODES: dict[type[errors.RondelError], grpc.StatusCode] = {
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.AuthError: grpc.StatusCode.UNAUTHENTICATED,
    errors.ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.ConflictError: grpc.StatusCode.ABORTED,
    errors.BusyError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
}


def code_of(error: errors.RondelError) -> grpc.StatusCode:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL)


def error_of(failure: grpc.RpcError, address: str) -> errors.RondelError:
    code, text = failure.code(), failure.details() or ""
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED):
        return errors.UnavailableError(f"The service at {address} did not answer: {text}")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in text:
        # gRPC itself gives this code to a message over the size limit, which waiting cannot cure.
        return errors.InputError(text)
    return next((kind for kind, known in _CODES.items() if known == code), errors.RondelError)(text)
