//! Other crates' types and traits, each behind the feature of its name.

#[cfg(feature = "argmin")]
pub mod argmin;
#[cfg(any(feature = "argmin", feature = "ipopt", feature = "levenberg-marquardt", feature = "nuts-rs"))]
mod data;
#[cfg(feature = "ipopt")]
pub mod ipopt;
#[cfg(feature = "levenberg-marquardt")]
pub mod levenberg_marquardt;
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
