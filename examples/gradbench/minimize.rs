//! The gradient descent of `particle` and `saddle`. It is a loop in the graph, so it can itself be differentiated.

use egrad::prelude::*;

const TOLERANCE: f64 = 1e-5;
/// Reverse mode keeps this many states. Passing it is an error.
pub const MAX_TRIPS: usize = 500;

/// How a gradient is taken.
#[derive(Clone, Copy)]
pub enum Mode {
    Forward,
    Reverse,
}

impl Mode {
    pub fn gradient(self, f: &dyn Fn(Tensor) -> Tensor, x: Tensor) -> Tensor {
        match self {
            Self::Forward => jacobian_forward(f)(x),
            Self::Reverse => grad(f)(x),
        }
    }
}

egrad::tree! {
    #[derive(Clone, Copy)]
    struct Descent<T> {
        x: T,
        value: T,
        slope: T,
        step: T,
        streak: T,
    }
}

pub fn argmin(f: &dyn Fn(Tensor) -> Tensor, start: Tensor, mode: Mode) -> Tensor {
    let proposal = |at: Descent<Tensor>| at.x - at.step * at.slope;
    let goes_on = |at: Descent<Tensor>| {
        at.slope.norm().gt(TOLERANCE) & (at.streak.eq(10) | (at.x - proposal(at)).norm().gt(TOLERANCE))
    };
    let rescaled = |at: Descent<Tensor>, factor: f64| Descent { step: at.step * factor, streak: constant(0), ..at };
    let tried = |at: Descent<Tensor>| {
        let x = proposal(at);
        let value = f(x);
        let moved = || Descent { x, value, slope: mode.gradient(f, x), streak: at.streak + 1, ..at };
        cond(value.lt(at.value), moved, || rescaled(at, 0.5))
    };
    let first = Descent {
        x: start,
        value: f(start),
        slope: mode.gradient(f, start),
        step: constant(1e-5),
        streak: constant(0),
    };
    bounded_while_loop(MAX_TRIPS, first, goes_on, |at| cond(at.streak.eq(10), || rescaled(at, 2.0), || tried(at))).x
}

pub fn argmax(f: &dyn Fn(Tensor) -> Tensor, start: Tensor, mode: Mode) -> Tensor {
    argmin(&|x| -f(x), start, mode)
}
