"""A square matrix of numbers inside a JSON file.

A PAE has a million numbers for 1,000 residues. A JSON library makes an object of each while it holds the GIL,
which costs several times all the rest of a ranking. Having only two decimals, its numbers repeat, so most
are looked up by their text.
"""

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.simd import lowest_bit
from metaserver.geometry.simd_text import comma_bits, load_word

Text = NDArray[np.uint8]

_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _CAPITAL_E, _OPEN, _CLOSE, _SMALL_E = b" +,-.09E[]e"
_ONE = np.uintp(1)  # places in the text are unsigned, which spares a test for negative indexes
_WORD, _BLOCK = np.uintp(8), np.uintp(64)  # characters
_SLOT_BITS, _GOLDEN_RATIO = 15, np.uint64(0x9E37_79B9_7F4A_7C15)  # for Fibonacci hashing


def read_matrix(content: bytes, start: int) -> Floats:
    """`start` is the place of its outer bracket. ValueError if it isn't square or holds more than numbers."""
    size, end = content.count(b",", start, content.index(b"]", start)) + 1, content.rindex(b"]")
    if size * size > end - start:
        raise ValueError("its first row is too long for the file")
    matrix = np.empty((size, size), np.float32)
    text = np.frombuffer(content, np.uint8)[start : end + 1]
    keys, values = np.zeros(2**_SLOT_BITS, np.uint64), np.empty(2**_SLOT_BITS, np.float32)
    if not _fill(text, keys, values, matrix):
        raise ValueError("it is no square matrix of numbers")
    return matrix


@njit_in_place
def _fill(text: Text, keys: NDArray[np.uint64], values: Floats, matrix: Floats) -> bool:
    """The text ends in a bracket, at which every loop over characters stops."""
    size, at = len(matrix), np.uintp(0)
    # A comma follows each number. Finding them a block at a time lets the processor work on several numbers.
    block, commas = at, _commas(text, at)
    for row in range(size):
        at = _next(text, at)
        if text[at] != _OPEN:
            return False
        for column in range(size):
            while not commas:
                block += _BLOCK
                commas = _commas(text, block)
            comma, commas = block + lowest_bit(commas), commas & (commas - _ONE)
            is_last = column + 1 == size
            key = np.uint64(0) if is_last else _key(text, at, comma)
            slot = key * _GOLDEN_RATIO >> np.uint64(64 - _SLOT_BITS)
            if key and keys[slot] == key:
                at, value = comma, values[slot]
            else:
                at, value = _number(text, _next(text, at))
                if np.isnan(value) or text[at] != (_CLOSE if is_last else _COMMA):
                    return False
                keys[slot], values[slot] = key, value
            matrix[row, column] = value
        if at + _ONE == len(text):
            return False
        at = _next(text, at)
        if text[at] != (_COMMA if row + 1 < size else _CLOSE):
            return False
    return True


@inlined
def _commas(text: Text, block: np.uintp) -> np.uint64:
    """A bit for each comma in the block. An incomplete one gets a false bit, which `_key` ignores."""
    return comma_bits(text, block) if block + _BLOCK <= np.uintp(len(text)) else _ONE


@inlined
def _key(text: Text, at: np.uintp, comma: np.uintp) -> np.uint64:
    """The characters after one place, up to a comma, as an integer. It is 0 if they don't fit."""
    if comma - at > _WORD or comma + _BLOCK > np.uintp(len(text)):
        return np.uint64(0)
    return load_word(text, at + _ONE) << np.uintp(8) * (_WORD - (comma - at))


@inlined
def _next(text: Text, at: np.uintp) -> np.uintp:
    """The following character that isn't white space."""
    return _past_space(text, at + _ONE)


@inlined
def _past_space(text: Text, at: np.uintp) -> np.uintp:
    while text[at] <= _SPACE:
        at += _ONE
    return at


@inlined
def _number(text: Text, start: np.uintp) -> tuple[np.uintp, float]:
    """The place of what follows it, and its value, which is NaN if there is no number."""
    sign, first = _sign(text, start)
    at, value, _ = _digits(text, first, 0.0)
    if at == first:
        return at, np.nan
    if text[at] == _POINT:
        at, value, scale = _digits(text, at + _ONE, value)
        value /= scale
    if text[at] == _SMALL_E or text[at] == _CAPITAL_E:
        direction, at = _sign(text, at + _ONE)
        at, exponent, _ = _digits(text, at, 0.0)
        value *= 10 ** (direction * exponent)
    return _past_space(text, at), sign * value


@inlined
def _sign(text: Text, at: np.uintp) -> tuple[float, np.uintp]:
    if text[at] == _MINUS:
        return -1.0, at + _ONE
    return 1.0, at + _ONE if text[at] == _PLUS else at


@inlined
def _digits(text: Text, at: np.uintp, value: float) -> tuple[np.uintp, float, float]:
    """Where they end, the value with them appended, and ten to the power of their count."""
    scale = 1.0
    while _ZERO <= text[at] <= _NINE:
        at, value, scale = at + _ONE, 10 * value + (text[at] - _ZERO), 10 * scale
    return at, value, scale
