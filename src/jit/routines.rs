//! What kernels call for the functions that have no instruction, where those are not inlined.

use std::sync::{LazyLock, Mutex, PoisonError};

use cranelift_codegen::ir::{AbiParam, InstBuilder};
use cranelift_frontend::FunctionBuilderContext;
use cranelift_module::Module;
use rustc_hash::FxHashMap;

use super::loops::Emitter;
use super::operations::scalar_type;
use super::{failure, target};
use crate::data::{DType, Element, Scalar};
use crate::error::Result;
use crate::interp::scalar::{real_binary, real_unary};
use crate::ir::{Binary, Unary};
use crate::kernel::{Address, Affine, BufferId, Inst, Program, Reg, Routine, elementary};

/// Two functions that give the same bits. A function of one argument ignores `b`.
pub(super) struct Entries {
    /// `extern "C" fn(a: T, b: T) -> T`
    pub one: *const (),
    /// `unsafe extern "sysv64" fn(a: *const T, b: *const T, out: *mut T, len: usize)`
    #[cfg(target_arch = "x86_64")]
    pub many: *const (),
}

/// A function that is computed in `f64`, one element at a time.
trait Real {
    fn at(a: f64, b: f64) -> f64;
}

/// The interpreter's form of a function, which for most is `libm`'s.
pub(super) fn libm(routine: Routine, dtype: DType) -> Entries {
    macro_rules! table {
        ($($unary:ident)*; $($binary:ident)*) => {
            match routine {
                $(Routine::Unary(Unary::$unary) => table!(|a, _| real_unary(Unary::$unary, a)),)*
                $(Routine::Binary(Binary::$binary) => table!(|a, b| real_binary(Binary::$binary, a, b)),)*
                other => unreachable!("{other:?} is an instruction, or was lowered"),
            }
        };
        (|$a:ident, $b:tt| $value:expr) => {{
            struct Function;
            impl Real for Function {
                fn at($a: f64, $b: f64) -> f64 {
                    $value
                }
            }
            if dtype == DType::F32 { entries::<Function, f32>() } else { entries::<Function, f64>() }
        }};
    }
    table!(Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Erf Erfc Gamma Lgamma Digamma; Pow Atan2 Rem Polygamma)
}

fn entries<F: Real, T: Element + Into<f64>>() -> Entries {
    extern "C" fn one<F: Real, T: Element + Into<f64>>(a: T, b: T) -> T {
        Scalar::F64(F::at(a.into(), b.into())).to()
    }

    #[cfg(target_arch = "x86_64")]
    unsafe extern "sysv64" fn many<F: Real, T: Element + Into<f64>>(a: *const T, b: *const T, out: *mut T, len: usize) {
        for i in 0..len {
            // SAFETY: a leaf passes `len` initialised elements at `a` and at `b`, and room for as many at `out`.
            unsafe { out.add(i).write(one::<F, T>(a.add(i).read(), b.add(i).read())) };
        }
    }

    Entries {
        one: one::<F, T> as *const (),
        #[cfg(target_arch = "x86_64")]
        many: many::<F, T> as *const (),
    }
}

/// An [`elementary`] function of one element, with the signature of [`Entries::one`]. Scalar code calls it, since inlining each of
/// thousands of sines would take long to compile. It is compiled when it is first needed, and kept for good.
pub(super) fn scalar(routine: Routine, dtype: DType) -> Result<*const ()> {
    static COMPILED: LazyLock<Mutex<FxHashMap<(Routine, DType), usize>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let address = match compiled.get(&(routine, dtype)) {
        Some(&address) => address,
        None => compile(routine, dtype)?.expose_provenance(),
    };
    compiled.insert((routine, dtype), address);
    Ok(std::ptr::with_exposed_provenance(address))
}

fn compile(routine: Routine, dtype: DType) -> Result<*const u8> {
    // Loads of two buffers stand for the parameters, and a store for the result.
    let buffer = |number| Address::new(BufferId(number), Affine::default());
    let operands = (0..1 + u32::from(matches!(routine, Routine::Binary(_)))).map(Reg).collect();
    let insts = elementary::inlined(&[
        Inst::Load(dtype, buffer(0)),
        Inst::Load(dtype, buffer(1)),
        Inst::Apply(dtype, routine.into(), operands),
        Inst::Store(buffer(0), Reg(2)),
    ]);

    let (mut module, program, mut builder) =
        (target::module(true, false)?, Program::default(), FunctionBuilderContext::new());
    let mut context = module.make_context();
    context.func.signature.params = vec![AbiParam::new(scalar_type(dtype)); 2];
    context.func.signature.returns = vec![AbiParam::new(scalar_type(dtype))];
    let mut f = Emitter::new(&program, &mut module, target::Vectors::Narrow, &mut context.func, &mut builder);
    let mut values = f.parameters.clone();
    for inst in &insts[values.len()..] {
        match inst {
            Inst::Literal(value) => values.push(f.literal(*value)),
            Inst::Apply(to, operation, args) => {
                let from = insts[args[args.len() - 1].index()].dtype().expect("only values are read");
                values.push(f.apply(
                    *operation,
                    from,
                    *to,
                    &args.iter().map(|arg| values[arg.index()]).collect::<Vec<_>>(),
                ));
            }
            _ => _ = f.b.ins().return_(&[values[inst.operands()[0].index()]]),
        }
    }
    f.finish()?;
    let id = module.declare_anonymous_function(&context.func.signature).map_err(failure)?;
    module.define_function(id, &mut context).map_err(|cause| failure(format_args!("{cause:?}")))?;
    module.finalize_definitions().map_err(failure)?;
    Ok(module.get_finalized_function(id))
}
