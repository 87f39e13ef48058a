//! Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
//!
//! A key and a counter each hold two words, the first in the high half. The draws are those of JAX.

use crate::data::{DType, Scalar};

/// The rotations of four rounds, after which a part of the key is added.
pub(crate) const ROTATIONS: [[u8; 4]; 5] = {
    let (odd, even) = ([13, 15, 26, 6], [17, 29, 16, 24]);
    [odd, even, odd, even, odd]
};

/// What makes a third word of the key from its two.
pub(crate) const PARITY: u32 = 0x1BD1_1BDA;

pub(super) fn threefry(key: i64, counter: i64, dtype: DType) -> Scalar {
    let [[k0, k1], [c0, c1]] = [key, counter].map(|both| [(both >> 32) as u32, both as u32]);
    let (keys, mut x, mut y) = ([k0, k1, k0 ^ k1 ^ PARITY], c0.wrapping_add(k0), c1.wrapping_add(k1));
    for (group, rotations) in (1..).zip(ROTATIONS) {
        for bits in rotations {
            x = x.wrapping_add(y);
            y = y.rotate_left(bits.into()) ^ x;
        }
        x = x.wrapping_add(keys[group % 3]);
        y = y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    // The highest bits become the fraction of a float from 1 up to 2.
    let both = u64::from(x) << 32 | u64::from(y);
    match dtype {
        DType::F32 => Scalar::F32(f32::from_bits((x ^ y) >> 9 | 1f32.to_bits()) - 1.0),
        DType::F64 => Scalar::F64(f64::from_bits(both >> 12 | 1f64.to_bits()) - 1.0),
        _ => Scalar::I64(both as i64),
    }
}
