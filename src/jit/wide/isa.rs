//! What differs between the two instruction sets, and the widths of their registers.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::jit) enum Isa {
    Avx2,
    /// With the extensions DQ and VL, which every processor since 2017 has beside the foundation.
    Avx512,
}

impl Isa {
    /// The best that this processor has, among those whose vectors have at most so many bits.
    pub fn detect(max_bits: usize) -> Option<Self> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let has_avx512 = is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl");
        match max_bits {
            512.. if has_avx2 && has_avx512 => Some(Self::Avx512),
            256.. if has_avx2 => Some(Self::Avx2),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        }
    }

    pub(super) fn registers(self) -> u8 {
        match self {
            Self::Avx2 => 16,
            Self::Avx512 => 32,
        }
    }

    /// The registers for lanes of so many bytes in all.
    pub(super) fn width(self, bytes: usize) -> Width {
        if self == Self::Avx512 && bytes >= Width::Zmm.bytes() { Width::Zmm } else { Width::Ymm }
    }
}

/// How much of a register an instruction names. Lanes are kept in `ymm` or `zmm`; `xmm` is only ever half of a `ymm`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Xmm = 16,
    Ymm = 32,
    Zmm = 64,
}

impl Width {
    pub fn bytes(self) -> usize {
        self as usize
    }

    pub fn half(self) -> Self {
        if self == Self::Zmm { Self::Ymm } else { Self::Xmm }
    }
}
