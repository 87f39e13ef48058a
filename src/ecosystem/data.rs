//! What the adapters share: a function of a solver's unknowns, whose data are further inputs and not constants.

// Each adapter uses a part of this.
#![cfg_attr(not(all(feature = "argmin", feature = "ipopt")), allow(dead_code))]

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::data::Type;
use crate::error::{Result, count, ensure};
use crate::trace::{Arguments, Fork, Tensors};
use crate::{Argument, Array, Buffer, Compiled, DType, Function, Shape, Tensor, input, trace};

/// The name of the input that holds the unknowns.
pub(super) const UNKNOWNS: &str = "x";

/// The arrays that follow the solver's own in each call. A clone shares them.
#[derive(Clone, Debug)]
pub(super) struct Data {
    arrays: Arc<[Array]>,
    forks: Vec<Fork>,
}

impl Data {
    pub fn new(data: &impl Argument) -> Result<Self> {
        let Arguments { arrays, forks, .. } = Arguments::of(data)?;
        Ok(Self { arrays: arrays.into_iter().map(Cow::into_owned).collect(), forks })
    }

    /// Other data for the code that was compiled for these.
    pub fn replaced(&self, data: &impl Argument) -> Result<Self> {
        let new = Self::new(data)?;
        let compiled = "the problem was compiled for";
        let [had, has] = [self, &new].map(|data| data.arrays.len());
        ensure!(had == has, Argument, "{compiled} {} of data, not {has}", count(had, "array"));
        let [had, has] = [&self.forks, &new.forks];
        ensure!(had == has, Argument, "{compiled} data whose vectors and maps have {had:?}, not {has:?}");
        for (position, (had, has)) in self.types().zip(new.types()).enumerate() {
            let message = || format!("{compiled} {had} as array {position} of its data, not {has}; make a new one");
            ensure!(had.dtype == has.dtype, DType, "{}", message());
            ensure!(had.shape == has.shape, Shape, "{}", message());
        }
        Ok(new)
    }

    /// The inputs of a call.
    pub fn after<'a>(&'a self, own: &[&'a dyn Buffer]) -> SmallVec<[&'a dyn Buffer; 8]> {
        own.iter().copied().chain(self.arrays.iter().map(|array| array as _)).collect()
    }

    /// The results of a call on these `unknowns`.
    pub fn call(&self, compiled: &Compiled, unknowns: Vec<f64>) -> Result<Vec<Array>> {
        compiled.call_borrowed(&[vec![&Array::from(unknowns)], self.arrays()].concat())
    }

    /// The last of those.
    pub fn last_result(&self, compiled: &Compiled, unknowns: Vec<f64>) -> Result<Array> {
        Ok(self.call(compiled, unknowns)?.pop().expect("it has a result"))
    }

    pub fn arrays(&self) -> Vec<&Array> {
        self.arrays.iter().collect()
    }

    fn types(&self) -> impl Iterator<Item = Type> {
        self.arrays.iter().map(Array::ty)
    }
}

/// Traces a function of `len` unknowns of `f64` and of `data`, whose inputs are in that order.
pub(super) fn trace_on<D: Argument, B: Tensors>(
    len: usize,
    data: &D,
    f: impl FnOnce(Tensor, D::Tensors) -> B,
) -> Result<(Function, Data)> {
    let own = Data::new(data)?;
    // Refused here, since an error from `input` would give this file as its place.
    own.types().map(|ty| ty.shape).chain([Shape::from([len])]).try_for_each(|shape| shape.check())?;
    let function = trace(|| {
        let unknowns = input(UNKNOWNS, DType::F64, [len]);
        let inputs = own.types().enumerate().map(|(i, ty)| input(&format!("data{i}"), ty.dtype, ty.shape));
        f(unknowns, Arguments::substitute(data, inputs.collect()).0)
    })?;
    ensure!(
        function.inputs().len() == 1 + own.arrays.len(),
        Graph,
        "the function uses an input besides its arguments; pass it as data, or use a `constant`"
    );
    Ok((function, own))
}

/// Fails unless `result`, which `what` returns, is of `f64` and has this rank.
pub(super) fn check_result(what: &str, result: &Type, rank: usize) -> Result<()> {
    let wanted = ["a scalar", "a vector"][rank];
    ensure!(result.dtype == DType::F64, DType, "{what} must return {wanted} of f64, not {result}");
    ensure!(result.shape.rank() == rank, Shape, "{what} must return {wanted} of f64, not {result}");
    Ok(())
}

/// As [`trace_on`], for a function with one result of this rank.
pub(super) fn trace_ranked<D: Argument>(
    len: usize,
    data: &D,
    rank: usize,
    f: impl FnOnce(Tensor, D::Tensors) -> Tensor,
) -> Result<(Function, Data)> {
    let (function, data) = trace_on(len, data, f)?;
    check_result("the function", &function.outputs()[0].ty, rank)?;
    Ok((function, data))
}
