"""Operations that serve full (K, d, d) and diagonal (K, 1, d) stacks of matrices alike."""

import numpy as np

from mixtura._arrays import Floats, Stack


def is_diagonal(stack: Stack) -> bool:
    return stack.shape[1] == 1


def diagonals(stack: Stack) -> Floats:
    """(K, d)"""
    return stack[:, 0] if is_diagonal(stack) else stack.diagonal(axis1=1, axis2=2)


def diagonal_like(values: Floats, like: Stack) -> Stack:
    """diag(values), for values of shape (d,) or (K, d), in a form that adds to `like`."""
    rows = values[..., None, :]
    return rows if is_diagonal(like) else rows * np.eye(like.shape[2])


def outer_like(vectors: Floats, like: Stack) -> Stack:
    """v vᵀ for each of the (K, d) vectors, in a form that adds to `like`."""
    rows = vectors[:, None, :]
    return rows * rows if is_diagonal(like) else rows.mT * rows


def expanded(stack: Stack) -> Floats:
    """(K, d, d)"""
    return stack * np.eye(stack.shape[2]) if is_diagonal(stack) else stack


def in_form(stack: Stack, diagonal: bool) -> Stack:
    """The stack in diagonal form, which drops the correlations, or in full form."""
    return np.ascontiguousarray(diagonals(stack)[:, None] if diagonal else expanded(stack))


def pooled(stack: Stack, counts: Floats) -> Stack:
    """The weighted mean, as a stack of one."""
    return (counts @ stack.reshape(len(stack), -1) / counts.sum()).reshape(1, *stack.shape[1:])


def times(stack: Stack, vectors: Floats) -> Floats:
    """A_k v_k for each k."""
    return stack[:, 0] * vectors if is_diagonal(stack) else (stack @ vectors[..., None])[..., 0]
