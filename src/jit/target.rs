//! The machine that code is generated for, and what stands in for the instructions that it may lack.

use std::sync::OnceLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};

use super::failure;
use crate::error::{Result, ensure};
use crate::options::Options;

/// Which code the innermost loops get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Vectors {
    /// Cranelift's, with the instructions that every processor of the architecture has, and `libm`'s functions.
    Baseline,
    /// Cranelift's, with this processor's instructions.
    Narrow,
    /// The [wide emitter's](super::wide), where it does not decline.
    #[cfg(target_arch = "x86_64")]
    Wide(super::wide::Isa),
}

impl Vectors {
    pub fn of(options: &Options) -> Self {
        match options {
            Options { is_baseline: true, .. } => Self::Baseline,
            #[cfg(target_arch = "x86_64")]
            _ if let Some(isa) = super::wide::Isa::detect(options.max_vector_bits.unwrap_or(usize::MAX)) => {
                Self::Wide(isa)
            }
            _ => Self::Narrow,
        }
    }
}

impl Options {
    /// What vector loops are compiled to with these options on this machine, such as `AVX-512`, `AVX2` or `SSE2`.
    pub fn instruction_set(&self) -> &'static str {
        match Vectors::of(self) {
            #[cfg(target_arch = "x86_64")]
            Vectors::Wide(isa) => isa.name(),
            Vectors::Baseline if cfg!(target_arch = "x86_64") => "SSE2",
            Vectors::Baseline | Vectors::Narrow => "128-bit vectors",
        }
    }
}

pub(super) fn module(is_optimizing: bool, is_baseline: bool) -> Result<JITModule> {
    static TARGETS: [OnceLock<Result<OwnedTargetIsa>>; 4] = [const { OnceLock::new() }; 4];
    let isa = TARGETS[2 * usize::from(is_optimizing) + usize::from(is_baseline)]
        .get_or_init(|| host(is_optimizing, is_baseline));
    let mut builder = JITBuilder::with_isa(isa.clone()?, cranelift_module::default_libcall_names());
    builder.symbol_lookup_fn(Box::new(stand_in));
    Ok(JITModule::new(builder))
}

fn host(is_optimizing: bool, is_baseline: bool) -> Result<OwnedTargetIsa> {
    ensure!(
        cfg!(all(target_pointer_width = "64", target_endian = "little")),
        Internal,
        "egrad needs a 64-bit little-endian machine"
    );
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if is_optimizing { "speed" } else { "none" }),
        ("regalloc_algorithm", if is_optimizing { "backtracking" } else { "single_pass" }),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        // A large frame must touch the stack's guard page, not skip it.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("use_colocated_libcalls", "false"),
        ("is_pic", "false"),
    ] {
        flags.set(name, value).map_err(failure)?;
    }
    cranelift_native::builder_with_options(!is_baseline)
        .map_err(failure)?
        .finish(settings::Flags::new(flags))
        .map_err(failure)
}

/// What Cranelift calls before SSE4.1 and SSSE3. The C library need not have been linked, and has no shuffle.
fn stand_in(name: &str) -> Option<*const u8> {
    macro_rules! rounding {
        ($float:ty, $method:ident) => {{
            extern "C" fn round(x: $float) -> $float {
                x.$method()
            }
            round as *const u8
        }};
    }
    Some(match name {
        "floorf" => rounding!(f32, floor),
        "floor" => rounding!(f64, floor),
        "ceilf" => rounding!(f32, ceil),
        "ceil" => rounding!(f64, ceil),
        "nearbyintf" => rounding!(f32, round_ties_even),
        "nearbyint" => rounding!(f64, round_ties_even),
        #[cfg(target_arch = "x86_64")]
        "__cranelift_x86_pshufb" => shuffle_bytes as *const u8,
        _ => return None,
    })
}

#[cfg(target_arch = "x86_64")]
#[allow(improper_ctypes_definitions, reason = "vectors of SSE2 go in registers, as Cranelift passes them")]
extern "C" fn shuffle_bytes(
    bytes: std::arch::x86_64::__m128i,
    picks: std::arch::x86_64::__m128i,
) -> std::arch::x86_64::__m128i {
    let [bytes, picks]: [[u8; 16]; 2] = bytemuck::cast([bytes, picks]);
    bytemuck::cast(picks.map(|pick| if pick < 128 { bytes[usize::from(pick % 16)] } else { 0 }))
}
