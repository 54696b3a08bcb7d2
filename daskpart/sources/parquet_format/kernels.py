"""Decoders for Thrift's compact protocol and for Parquet's encodings of levels, indexes and lengths.

They share `read_varint`, and numba's cache requires a callee to be in its caller's file. The input is untrusted, so
every kernel checks bounds: truncated or malformed data raises IndexError or ValueError.
"""

from functools import partial

import numpy as np

from daskpart.jit import kernel, signed

_checked_kernel = partial(kernel, boundscheck=True)
# For those that allocate nothing: counting references is slow in inner loops.
_checked_plain_kernel = partial(kernel, boundscheck=True, _nrt=False)

# Type codes of the compact protocol.
TRUE, FALSE, BYTE, I16, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12
_MAX_DEPTH = 32


@_checked_plain_kernel
def read_varint(data: np.ndarray, offset: int) -> tuple[int, int]:
    """Return the unsigned LEB128 integer at `offset`, and the offset after it."""
    value = shift = 0
    while data[offset] & 0x80:
        value |= (signed(data[offset]) & 0x7F) << shift
        offset, shift = offset + 1, shift + 7
    return value | signed(data[offset]) << shift, offset + 1


@_checked_plain_kernel
def _read_zigzag(data: np.ndarray, offset: int) -> tuple[int, int]:
    value, offset = read_varint(data, offset)
    return (value >> 1) ^ -(value & 1), offset


@_checked_plain_kernel
def read_field_header(data: np.ndarray, offset: int, previous_id: int) -> tuple[int, int, int]:
    """Return a struct field's ID, its type code (0 at the end of the struct) and the offset of its value."""
    header = signed(data[offset])
    if header >> 4 or header == 0:
        return previous_id + (header >> 4), header & 15, offset + 1
    field_id, offset = _read_zigzag(data, offset + 1)
    return field_id, header & 15, offset


@_checked_plain_kernel
def read_list_header(data: np.ndarray, offset: int) -> tuple[int, int, int]:
    """Return a list's length, the type code of its elements and the offset of the first."""
    header = signed(data[offset])
    if header >> 4 < 15:
        return header >> 4, header & 15, offset + 1
    length, offset = read_varint(data, offset + 1)
    return length, header & 15, offset


@_checked_kernel
def scan_thrift_value(data: np.ndarray, offset: int, type_code: int, fields: np.ndarray) -> int:
    """Return the offset after the value at `offset`.

    Of a struct, the integer or boolean field i is stored in `fields[i, 0]`, and field j of its struct field i in
    `fields[i, j]`, where `fields` is large enough.
    """
    # For each open container: its elements' type code (0 for a struct), and the elements left or the last field ID.
    stack, depth = np.zeros((_MAX_DEPTH, 2), np.int64), 0
    while True:
        value, length, value_depth = signed(type_code == TRUE), 0, depth
        if I16 <= type_code <= I64:
            value, offset = _read_zigzag(data, offset)
        elif type_code == BINARY:
            length, offset = read_varint(data, offset)
        elif type_code in (LIST, SET):
            stack[depth, 1], stack[depth, 0], offset = read_list_header(data, offset)
            depth += stack[depth, 1] > 0
        elif type_code == STRUCT:
            stack[depth, 0], stack[depth, 1], depth = 0, 0, depth + 1
        elif type_code in (BYTE, DOUBLE):
            length = 1 if type_code == BYTE else 8
        elif type_code not in (TRUE, FALSE):  # Parquet's structures have no maps.
            raise ValueError("Its metadata has an unknown Thrift type.")
        if not 0 <= length <= len(data) - offset:
            raise IndexError("Its metadata is truncated.")
        offset += length
        if 1 <= value_depth <= 2:
            outer_id, inner_id = stack[0, 1], stack[1, 1] if value_depth == 2 else 0
            if 0 <= outer_id < fields.shape[0] and 0 <= inner_id < fields.shape[1]:
                fields[outer_id, inner_id] = value
        type_code = 0
        while depth and not type_code:
            top = stack[depth - 1]
            if top[0] == 0:
                top[1], type_code, offset = read_field_header(data, offset, top[1])
            elif top[1] > 0:
                top[1], type_code = top[1] - 1, max(top[0], BYTE)  # A boolean element takes one byte.
            depth -= type_code == 0
        if not depth:
            return offset


@_checked_plain_kernel
def _read_bits(data: np.ndarray, bit_offset: int, bit_width: int) -> int:
    """Return the little-endian integer of `bit_width` bits, at most 32, that starts at `bit_offset`."""
    value, first = 0, bit_offset >> 3
    for index in range(first, min(len(data), (bit_offset + bit_width + 7) >> 3)):
        value |= signed(data[index]) << 8 * (index - first)
    return value >> (bit_offset & 7) & (1 << bit_width) - 1


@_checked_plain_kernel
def _read_run_header(data: np.ndarray, offset: int, bit_width: int) -> tuple[int, int, int, int]:
    """Return the `state` of `decode_hybrid` at the start of the run at `offset`."""
    header, offset = read_varint(data, offset)
    if not 0 <= header < 1 << 32:
        raise ValueError("A run has an invalid length.")
    if header & 1:
        return offset + (header >> 1) * bit_width, 8 * (header >> 1), 8 * offset, bit_width
    return offset + ((bit_width + 7) >> 3), header >> 1, 8 * offset, 0


@_checked_plain_kernel
def decode_hybrid(data: np.ndarray, bit_width: int, state: np.ndarray, output: np.ndarray) -> None:
    """Fill `output` with the next values of the RLE/bit-packed hybrid encoding.

    `state` holds the offset of the next run, the values left in the current run, the bit offset of the next value,
    and the bits to advance after each value (0 in an RLE run).
    """
    offset, remaining, bit_offset, bit_step = state[0], state[1], state[2], state[3]
    filled = 0
    while filled < len(output):
        if remaining == 0:
            offset, remaining, bit_offset, bit_step = _read_run_header(data, offset, bit_width)
        count = min(remaining, len(output) - filled)
        if bit_step == 1:  # The levels of a nullable column.
            for index in range(count):
                output[filled + index] = data[(bit_offset + index) >> 3] >> ((bit_offset + index) & 7) & 1
        elif bit_step:
            for index in range(count):
                output[filled + index] = _read_bits(data, bit_offset + index * bit_step, bit_width)
        else:
            output[filled : filled + count] = _read_bits(data, bit_offset, bit_width)
        filled, remaining, bit_offset = filled + count, remaining - count, bit_offset + count * bit_step
    state[0], state[1], state[2], state[3] = offset, remaining, bit_offset, bit_step


@_checked_plain_kernel
def find_hybrid_zeros(data: np.ndarray, bit_width: int, state: np.ndarray, indexes: np.ndarray) -> int:
    """Like `decode_hybrid` for `len(indexes)` values, but store only the indexes of the zeros, and return their count.

    An RLE run of another value takes constant time, so the repetition levels of long lists are cheap.
    """
    offset, remaining, bit_offset, bit_step = state[0], state[1], state[2], state[3]
    start = zero_count = 0
    while start < len(indexes):
        if remaining == 0:
            offset, remaining, bit_offset, bit_step = _read_run_header(data, offset, bit_width)
        count = min(remaining, len(indexes) - start)
        if bit_step or _read_bits(data, bit_offset, bit_width) == 0:
            for index in range(count):
                indexes[zero_count] = start + index
                zero_count += _read_bits(data, bit_offset + index * bit_step, bit_width) == 0
        start, remaining, bit_offset = start + count, remaining - count, bit_offset + count * bit_step
    state[0], state[1], state[2], state[3] = offset, remaining, bit_offset, bit_step
    return zero_count


@_checked_plain_kernel
def decode_plain_lengths(data: np.ndarray, offset: int, lengths: np.ndarray) -> int:
    """Fill `lengths` with those of the PLAIN byte arrays from `offset` on, and return the offset after them."""
    for index in range(len(lengths)):
        length = 0
        for byte in range(4):
            length |= signed(data[offset + byte]) << 8 * byte
        lengths[index], offset = length, offset + 4 + length
    return offset


@_checked_kernel
def add_delta_values(data: np.ndarray, offset: int, totals: np.ndarray) -> int:
    """Add the DELTA_BINARY_PACKED integers at `offset` to `totals`, and return the offset after them."""
    block_length, offset = read_varint(data, offset)
    miniblock_count, offset = read_varint(data, offset)
    value_count, offset = read_varint(data, offset)
    value, offset = _read_zigzag(data, offset)
    if not 0 < miniblock_count <= block_length < 1 << 31:
        raise ValueError("A DELTA_BINARY_PACKED header is invalid.")
    miniblock_length, filled = block_length // miniblock_count, 1
    totals[: min(1, value_count)] += value
    while filled < value_count:
        min_delta, widths_offset = _read_zigzag(data, offset)
        offset = widths_offset + miniblock_count
        for miniblock in range(min(miniblock_count, -(-(value_count - filled) // miniblock_length))):
            bit_width = signed(data[widths_offset + miniblock])
            for index in range(min(miniblock_length, value_count - filled)):
                value += min_delta + _read_bits(data, 8 * offset + index * bit_width, bit_width)
                totals[filled] += value
                filled += 1
            offset += miniblock_length * bit_width // 8
    return offset
