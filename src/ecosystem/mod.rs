//! Other crates' types and traits, each behind the feature of its name.

#[cfg(feature = "argmin")]
pub mod argmin;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "nuts-rs")]
pub mod nuts;
#[cfg(feature = "argmin")]
mod vectors;

/// The elements of a view, which may repeat a few of them more often than memory can hold.
#[cfg(any(feature = "nalgebra", feature = "ndarray"))]
fn copy_view<T: crate::Element>(lens: &[usize], elements: impl Iterator<Item = T>) -> crate::Result<crate::Array> {
    let mut array = crate::Array::zeros(T::DTYPE, lens)?;
    array.as_mut_slice()?.iter_mut().zip(elements).for_each(|(cell, element)| *cell = element);
    Ok(array)
}

/// Traces a function of one vector of `f64`, whose result must have this rank. The input is called `x`.
#[cfg(any(feature = "argmin", feature = "nuts-rs"))]
fn trace_on_vector(
    len: usize,
    rank: usize,
    f: impl FnOnce(crate::Tensor) -> crate::Tensor,
) -> crate::Result<crate::Function> {
    use crate::error::ensure;
    use crate::{DType, Shape, input, trace};

    Shape::from([len]).check()?;
    let function = trace(|| f(input("x", DType::F64, [len])))?;
    let (result, wanted) = (function.outputs().remove(0).ty, ["a scalar", "a vector"][rank]);
    ensure!(result.dtype == DType::F64, DType, "the function must return {wanted} of f64, not {result}");
    ensure!(result.shape.rank() == rank, Shape, "the function must return {wanted} of f64, not {result}");
    ensure!(
        function.inputs().len() == 1,
        Graph,
        "the function uses an input besides its argument; use a `constant` instead"
    );
    Ok(function)
}
